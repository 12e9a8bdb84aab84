"""Kinds of value, other than thresholds, that a site may give to tune the rules."""

from exporter.core.threshold_kinds import Text, text_schema


class JobName(Text):
    schema = text_schema(r"\w[\w ./:-]*")
    expected = "a job name of letters, digits, spaces and _ . / : -"


class LabelName(Text):
    schema = text_schema(r"[A-Za-z]\w*")
    expected = "a label name of letters, digits and _ that starts with a letter"


class LabelValue(Text):
    schema = text_schema(r"[^{}\n]+")
    expected = "one line of text without { and }"


class Url(Text):
    """Empty for no link. `{cluster}` stands for the alert's `cluster` label."""

    schema = text_schema(r"(https?://([\w.~:/%+\[\]-]|\{cluster\})+)?")
    expected = "an http:// or https:// URL without a password, ? or #"
