"""Writes every generated file. Run it as `make generate`."""

from pathlib import Path

from exporter.rules.files import optional_rules, rules
from exporter.rules.tuning import Tuning
from tests.rules.cases.model import Deployment
from tests.rules.files import promtool_files
from tools import chart, output, reference, run_causes
from tools.dashboards.files import dashboards

REPOSITORY = Path(__file__).parents[1]


def main() -> None:
    for path, text in reference.pages().items():
        path.write_text(text, encoding="utf-8")
    run_causes.PAGE.write_text(run_causes.text(), encoding="utf-8")
    output.write(REPOSITORY / "prometheus", rules(Tuning()) | optional_rules(Tuning()))
    output.write(chart.FOLDER, chart.files())
    output.write(REPOSITORY / "tests/rules", promtool_files(Deployment()))
    output.write(REPOSITORY / "grafana", dashboards())


if __name__ == "__main__":
    main()
