"""--web.config.file, against a real Prometheus."""

from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus, scrape_job
from tests.support.deploy import (
    CLIENT_CERTIFICATES,
    PASSWORD,
    TLS,
    USER,
    USERS,
    Certificates,
)


def test_prometheus_scrapes_with_a_password_or_a_certificate_and_is_refused_without(
    certificates, tmp_path
):
    other = Certificates(tmp_path / "other")
    (tmp_path / "second.yml").write_text(CLIENT_CERTIFICATES)

    def job(name, exporter, client=None, **options):
        tls = {"ca_file": f"{tmp_path}/ca.crt"}
        if client:
            tls |= {"cert_file": f"{client}/client.crt", "key_file": f"{client}/client.key"}
        options = {"scheme": "https", "tls_config": tls, "scrape_timeout": "3s"} | options
        return scrape_job(exporter.address, job_name=name, **options)

    right = {"username": USER, "password": PASSWORD}
    with (
        Exporter("--demo", certificates.web_config(TLS + USERS)) as by_password,
        Exporter("--demo", f"--web.config.file={tmp_path}/second.yml") as by_certificate,
    ):
        jobs = [
            job("password", by_password, basic_auth=right),
            job("wrong password", by_password, basic_auth=right | {"password": "guess"}),
            job("no password", by_password),
            job("no TLS", by_password, basic_auth=right, scheme="http"),
            job("certificate", by_certificate, certificates.folder),
            job("other authority", by_certificate, other.folder),
            job("no certificate", by_certificate),
        ]
        with Prometheus(*jobs, interval="3s") as prometheus:

            def errors():
                targets = prometheus.api("targets")["activeTargets"]
                scraped = [each for each in targets if each["health"] != "unknown"]
                found = {each["scrapePool"]: each["lastError"] for each in scraped}
                is_settled = len(found) == len(jobs) and "deadline" not in str(found)
                return is_settled and found

            found = wait_for(errors, 120)
            assert prometheus.wait_value("count(count by (job) (slurm_job_info)) == 2") == 2
    assert {name for name, error in found.items() if not error} == {"password", "certificate"}
    assert "401" in found["wrong password"]
    assert "401" in found["no password"]
