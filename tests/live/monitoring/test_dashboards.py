"""The dashboards' JSON: Grafana's schema, and what every dashboard must have."""

import copy
import json
import re
import zlib
from urllib.parse import parse_qsl, urlsplit

import jsonschema
import pytest
import yaml

from tests.lab import exporter, programs
from tests.lab.sandbox import REPOSITORY
from tests.support import monitoring as support
from tests.support.monitoring import GRAFANA, interpolated, panels, selectors
from tools.published import published

DASHBOARDS = support.dashboards()
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)

ENDINGS = "slurm_jobs_ended_total"
GRAFANA_VERSION = "13.2.3"
_PANEL_TYPES = "@grafana/schema/dist/esm/raw/composable"
TYPES = f"""
import type {{Dashboard, GraphFieldConfig, TableFieldOptions}} from '@grafana/schema';
import type {{Options as S}} from '{_PANEL_TYPES}/stat/panelcfg/x/StatPanelCfg_types.gen';
import type {{Options as B}} from '{_PANEL_TYPES}/table/panelcfg/x/TablePanelCfg_types.gen';
import type {{Options as T}}
  from '{_PANEL_TYPES}/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen';
import type {{Options as G}} from '{_PANEL_TYPES}/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen';
import type {{Options as L, FieldConfig as F}}
  from '{_PANEL_TYPES}/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen';
export interface All {{
  dashboard?: Dashboard; stat?: S; table?: B; timeseries?: T; bargauge?: G;
  'state-timeline'?: L; 'state-timelineCustom'?: F;
  timeseriesCustom?: GraphFieldConfig; tableCustom?: TableFieldOptions;
}}
"""


@pytest.fixture(scope="module")
def validator():
    """Made from Grafana's own TypeScript types."""
    options = {"moduleResolution": "bundler", "module": "esnext", "skipLibCheck": True}
    config = json.dumps({"compilerOptions": options | {"strict": True}})
    script = f"""set -e
        command -v npm || (apt-get update && apt-get install -y --no-install-recommends npm)
        mkdir "$1"; cd "$1"; echo "$2" > types.ts; echo "$3" > tsconfig.json
        npm install --prefix . --ignore-scripts --no-audit --no-fund \
            @grafana/schema@{GRAFANA_VERSION} typescript@5 ts-json-schema-generator@2
        node_modules/.bin/ts-json-schema-generator -f tsconfig.json -p types.ts -t All \
            --no-type-check --expose none -o schema.json
        rm -r node_modules
    """
    name = f"grafana-schema-{GRAFANA_VERSION}-{zlib.crc32(TYPES.encode()):x}"
    folder = programs.cached(name, lambda into: ["sh", "-c", script, "-", into, TYPES, config])
    return jsonschema.Draft7Validator(json.loads((folder / "schema.json").read_text()))


def faults(validator, dashboard):
    parts = [{"dashboard": dashboard}]
    for panel in panels(dashboard):
        parts.append({panel["type"]: panel["options"]})
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            parts.append({f"{panel['type']}Custom": custom})
            for override in panel["fieldConfig"]["overrides"]:
                changed = {
                    each["id"].removeprefix("custom."): each["value"]
                    for each in override["properties"]
                    if each["id"].startswith("custom.")
                }
                parts.append({f"{panel['type']}Custom": custom | changed})
    errors = (jsonschema.exceptions.best_match(validator.iter_errors(part)) for part in parts)
    return {f"{error.json_path}: {error.message[:200]}" for error in errors if error}


def settings(panel, name):
    overrides = panel["fieldConfig"]["overrides"]
    return {
        override["matcher"]["options"]: each["value"]
        for override in overrides
        for each in override["properties"]
        if each["id"] == name
    }


def metrics_in(dashboard):
    expressions = (interpolated(target["expr"]) for _, target in support.targets(dashboard))
    return {selector.name for each in expressions for selector in selectors(each)}


def variables_of(dashboard):
    return [variable["name"] for variable in dashboard["templating"]["list"]]


@each_dashboard
def test_it_passes_grafanas_schema(validator, dashboard):
    assert not faults(validator, dashboard)


def test_the_schema_catches_a_wrong_option(validator):
    dashboard = copy.deepcopy(DASHBOARDS["cluster"])
    dashboard["panels"][0]["options"]["colorMode"] = "loud"
    dashboard["panels"][0]["gridPosition"] = {}
    assert len(faults(validator, dashboard)) == 2


@each_dashboard
def test_it_uses_exactly_the_variables_that_it_has(dashboard):
    queries = [variable["query"] for variable in dashboard["templating"]["list"]]
    used = set(re.findall(r"\$\{?([a-z][a-z_]*)", json.dumps([dashboard["panels"], queries])))
    assert used == set(variables_of(dashboard)) >= {"datasource", "cluster"}
    for panel, target in support.targets(dashboard):
        assert panel["datasource"]["uid"] == target["datasource"]["uid"] == "${datasource}"


@each_dashboard
def test_every_panel_has_a_description_and_units(dashboard):
    for panel in panels(dashboard):
        assert panel["description"].endswith("."), panel["title"]
        if panel["type"] == "table":
            names = panel["transformations"][1]["options"]["renameByName"]
            values = {name for field, name in names.items() if field.startswith("Value")}
            assert values == set(settings(panel, "unit")), panel["title"]
        else:
            assert panel["fieldConfig"]["defaults"]["unit"], panel["title"]


@each_dashboard
def test_the_answer_comes_first_and_panels_tile_the_page(dashboard):
    rows = [panel for panel in dashboard["panels"] if panel["type"] == "row"]
    places = [(panel["type"], panel["gridPos"]) for panel in (*panels(dashboard), *rows)]
    leads_with = "table" if dashboard["uid"] == "hpc-job" else "stat"  # the picker
    assert {kind for kind, place in places if place["y"] == 0} == {leads_with}
    cells = [
        (place["x"] + x, place["y"] + y)
        for _, place in places
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    height = max(y for _, y in cells) + 1
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(height)]


@each_dashboard
def test_only_an_instant_or_one_job_reads_the_series_of_jobs(dashboard):
    for panel, target in support.targets(dashboard):
        for node in support.nodes_of(interpolated(target["expr"], id="7")):
            over_time = target.get("range") or hasattr(node, "range")
            for selector in selectors(str(node)) if over_time and is_series(node) else ():
                if selector.name.startswith("slurm_job") and selector.name != ENDINGS:
                    matchers = {(each.name, each.value) for each in selector.matchers.matchers}
                    assert ("job_id", "7") in matchers, panel["title"]


def is_series(node):
    return type(node).__name__ in ("VectorSelector", "MatrixSelector", "SubqueryExpr")


@each_dashboard
def test_the_menu_of_dashboards_is_in_sight_and_lines_share_one_axis(dashboard):
    (link,) = dashboard["links"]
    assert "placement" not in link
    assert not any(settings(panel, "custom.axisPlacement") for panel in panels(dashboard))


@each_dashboard
def test_tables_link_to_the_job_node_or_manager(dashboard):
    by_path = {f"/d/{each['uid']}": each for each in DASHBOARDS.values()}
    for panel in (each for each in panels(dashboard) if each["type"] == "table"):
        names = panel["transformations"][1]["options"]["renameByName"]
        links = settings(panel, "links")
        assert {names[each] for each in names.keys() & {"job_id", "node", "manager"}} <= set(links)
        for column, (link,) in links.items():
            url = urlsplit(link["url"])
            (variable, value), *others = parse_qsl(url.query)
            label = variable.removeprefix("var-")
            assert (names[label], value) == (column, "${__value.raw:percentencode}")
            assert label in variables_of(by_path[url.path])
            of_row = [("var-cluster", "${__data.fields.Cluster:percentencode}")]
            assert others == (of_row if label in ("job_id", "node") else [])


def test_the_users_dashboard_offers_a_user_who_has_no_job():
    variables = {each["name"]: each["query"] for each in DASHBOARDS["users"]["templating"]["list"]}
    for metric in ("slurm_share_assigned_ratio", "slurm_controller_user_requests_total"):
        assert metric in variables["user"]


def test_a_median_wait_inside_the_first_bucket_is_not_given_as_a_figure():
    (panel,) = (each for each in panels(DASHBOARDS["reports"]) if each["title"] == "By QOS")
    (mapping,) = settings(panel, "mappings")["Median"]
    assert mapping["options"] == {"from": 0, "to": 10, "result": {"text": "up to 10 s"}}


def test_the_job_dashboard_shows_every_series_of_a_job():
    of_a_job = {name for name in published() if name.startswith("slurm_job_")}
    # That one reaches the dashboard through a recording rule.
    assert of_a_job - metrics_in(DASHBOARDS["job"]) == {"slurm_job_gpu_utilization_ratio"}


def test_the_work_queue_dashboard_shows_every_series_of_the_reference_record():
    record = REPOSITORY / "tests/data/reference/manager-record.txt"
    series = exporter.once(f"--workqueue.file={record}").series
    of_the_record = {name for name in series if name.startswith("workqueue_")}
    assert len(of_the_record) > 60
    assert of_the_record <= metrics_in(DASHBOARDS["workqueue"])


def test_provisioning_agrees_with_the_example_scrape_interval():
    text = (GRAFANA / "provisioning/datasources/prometheus.yml").read_text()
    (source,) = yaml.safe_load(text)["datasources"]
    interval = support.example("prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == interval
