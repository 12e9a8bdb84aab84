import re
import urllib.request

from exporter.core.thresholds import Thresholds
from exporter.rules.files import all_alerts
from exporter.rules.tuning import Tuning
from tests.lab.exporter import Exporter


def test_each_alerts_default_runbook_url_leads_to_its_section():
    rules = [alert.as_rule(Tuning()) for alert in all_alerts(Thresholds())]
    urls = {rule["annotations"]["runbook_url"] for rule in rules}
    [base] = {url.partition("#")[0] for url in urls}
    with Exporter("--demo") as exporter:
        there = base.replace("localhost:9341", exporter.address)
        with urllib.request.urlopen(there, timeout=30) as response:
            page = response.read().decode()
    sections = set(re.findall(r'<h\d id="([^"]+)"', page))
    assert {url.partition("#")[2] for url in urls} <= sections
    index, text = page.split('aria-label="Index"')[1].split("</article>")[0].split("<article>")
    assert {url.partition("#")[2] for url in urls} <= set(re.findall('href="#([^"]+)"', index))
    assert set(re.findall(r'<a(?: href="#?([^"]+))?', text)) <= sections
    assert 'href="./">Status' in page
