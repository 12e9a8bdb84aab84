"""What `make dist` builds, on hosts that have no Python. One build serves all the tests."""

import csv
import http.server
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from exporter import __version__
from tests.lab import programs, sandbox
from tests.lab.exporter import Exposition
from tests.lab.host import BARE, WITH_ANSIBLE, Host
from tests.lab.processes import free_port, wait_for
from tests.support.deploy import TLS, USERS, assert_shows_cluster, login, scrape
from tools.packages import formats, runtime
from tools.packages.common import BuildError

UNPACKED = "/home/user3/my tools/exporter"
COMMAND = "/home/user3/hpc-exporter"  # a link into that folder
SETTINGS = "/etc/hpc-exporter/config.yml"
HELPER_SOCKET = "/run/hpc-exporter-sstat.sock"
EDITED = "slurm: {max-jobs: 7}\n"
GLIBC = {f"lib{name}" for name in ("c", "m", "dl", "rt", "util", "pthread")} | {"ld-linux-x86-64"}


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    if not shutil.which("micromamba"):
        raise sandbox.UnavailableError("the bundled Python needs micromamba")
    sandbox.need_host_tool("rpmbuild", "rpm")
    sandbox.need_host_tool("strip", "binutils")
    folder = tmp_path_factory.mktemp("dist")
    build = sandbox.outside(sys.executable, "-m", "tools.packages", folder)
    output(*build, env=os.environ | {"PYTHONPATH": str(sandbox.REPOSITORY)}, umask=0o077)
    return folder


@pytest.fixture(scope="module")
def tree(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    output("tar", "-C", folder, "-xzf", *dist.glob("*.tar.gz"))
    return folder / f"hpc-exporter-{__version__}"


@pytest.fixture(scope="module")
def login_node(dist, tmp_path_factory):
    """user3 has unpacked the archive. Only a module of the name service knows the lab's users."""
    with Host(tmp_path_factory.mktemp("host"), BARE) as host:
        assert not list(host.root.glob("usr/*/*python*[0-9]"))
        users = re.findall(r"^user\d:.*\n", Path("/etc/passwd").read_text(), re.MULTILINE)
        host.write("/var/lib/extrausers/passwd", "".join(users))
        host.write("/etc/nsswitch.conf", "passwd: files extrausers\n")
        host.run("install", "-d", "-o", "user3", "/home/user3")
        archive = host.receive(*dist.glob("*.tar.gz"))
        host.run("chmod", "a+r", archive)
        host.run("mkdir", "-p", UNPACKED, user=3)
        host.run("tar", "-xzf", archive, "--strip-components=1", "-C", UNPACKED, user=3)
        host.run("ln", "-s", "my tools/exporter/bin/hpc-exporter", COMMAND, user=3)
        yield host


def test_the_files_are_small_and_have_checksums(dist):
    checked = re.findall(r"(\S+): OK", output("sha256sum", "--check", "SHA256SUMS", cwd=dist))
    assert sorted(Path(name).suffix for name in checked) == [".deb", ".gz", ".rpm", ".whl"]
    assert max(path.stat().st_size for path in dist.iterdir()) <= 50e6


def test_everything_bundled_is_pinned_and_has_its_licence(tree):
    rows = list(csv.reader((tree / "licenses/bundled.tsv").read_text().splitlines(), "excel-tab"))
    locks = runtime.LOCK.read_text() + (sandbox.REPOSITORY / "requirements.lock").read_text()
    for name, version, license, _ in rows[1:]:
        assert re.search(rf"^{name.replace('_', '-')}==?{version}\b", locks, re.M | re.I), name
        assert license
        assert all(text.stat().st_size > 100 for text in (tree / "licenses" / name).iterdir())
    installed = [*tree.glob("python/lib/*/site-packages/*.dist-info")]
    from_conda = re.findall(r"^(?!pip=)[\w-]+=", runtime.LOCK.read_text(), re.MULTILINE)
    assert len(rows[1:]) == len(installed) - 1 + len(from_conda)


def test_a_package_with_another_checksum_stops_the_build(dist, tmp_path, monkeypatch):
    [pin] = re.findall(r"^libzlib=\S+", runtime.LOCK.read_text(), re.MULTILINE)
    (tmp_path / "python.lock").write_text(f"{pin} {'0' * 64}\n")
    monkeypatch.setattr(runtime, "LOCK", tmp_path / "python.lock")
    monkeypatch.setattr(runtime, "run", lambda *command: output(*sandbox.outside(*command)))
    with pytest.raises(BuildError, match=r"libzlib=.* not the one in"):
        runtime.build(tmp_path / "python", *dist.glob("*.whl"))


def test_no_file_needs_more_than_glibc_2_28(tree):
    files = [path for path in tree.rglob("*") if path.is_file() and not path.is_symlink()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert len(binaries) > 50
    headers = output("readelf", "--dynamic", "--version-info", "--wide", *binaries)
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", headers))) <= 28
    for library, in_rhel_8 in {"GCC_": 7, "GLIBCXX_3.4.": 25, "CXXABI_1.3.": 11}.items():
        assert all(int(n) <= in_rhel_8 for n in re.findall(rf"Name: {library}(\d+)", headers))
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", headers)) - {p.name for p in tree.rglob("*")}
    assert {name.partition(".so")[0] for name in needed} <= GLIBC | {"libgcc_s", "libstdc++"}
    searched = ":".join(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", headers)).split(":")
    assert [folder for folder in searched if not folder.startswith("$ORIGIN")] == []


def test_every_library_loads_with_glibc_2_28_itself(tree):
    old = programs.conda("old-glibc", "sysroot_linux-64=2.28", "libgcc", "libstdcxx")
    [glibc] = old.glob("x86_64-*/sysroot/lib64")
    python = [glibc / "ld-linux-x86-64.so.2", "--library-path", f"{glibc}:{old}/lib"]
    python += [tree / "python/bin/python3", "-IB"]
    script = """if True:
        import ctypes, os, pathlib, sys
        for library in pathlib.Path(sys.prefix).rglob("*.so"):
            ctypes.CDLL(library)
        print(os.confstr("CS_GNU_LIBC_VERSION"))
    """
    assert output(*python, "-c", script) == "glibc 2.28\n"
    assert Exposition(output(*python, "-m", "exporter", "once", "--demo")).select("slurm_job_info")


def test_the_archive_serves_the_demo_with_tls_and_a_password(login_node, certificates):
    certificates.web_config(TLS + USERS)
    for name in ("web.yml", "server.crt", "server.key"):
        login_node.write(f"/srv/{name}", (certificates.folder / name).read_text())
    port = free_port()
    flags = ["--demo", f"--web.listen-address=127.0.0.1:{port}", "--web.config.file=/srv/web.yml"]
    with login_node.start(COMMAND, *flags, user=3, env={"PATH": "/nonexistent"}):
        demo = scrape(port, headers=login(), context=certificates.context())
    for name in ("slurm_job_info", "slurm_node_state", "workqueue_manager_slurm_job_info"):
        assert demo.select(name), name
    login_node.run(COMMAND, "write-assets", "/home/user3/assets", user=3)
    assert login_node.path("/home/user3/assets/dashboards/job.json").is_file()


def test_the_archive_reads_slurm_as_an_ordinary_user_and_names_the_users(login_node, cluster):
    assert "user1" not in login_node.path("/etc/passwd").read_text()
    assert_shows_cluster(Exposition(login_node.run(COMMAND, "once", user=3, env=cluster.env)))


def test_the_callers_python_settings_stay_out_and_nothing_of_ours_reaches_slurm(login_node):
    login_node.write("/etc/ssl/certs/ca-certificates.crt", "")
    login_node.write("/srv/modules/click.py", "raise SystemExit('the wrong library')")
    login_node.write("/srv/modules/libz.so.1", "the wrong library")
    login_node.write("/srv/slurm/squeue", "#!/bin/sh\n(env; cat /proc/$$/maps) > /tmp/seen\n")
    login_node.path("/srv/slurm/squeue").chmod(0o755)
    theirs = dict.fromkeys(("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH"), "/srv/modules")
    flag = "--slurm.command-folder=/srv/slurm"
    login_node.run(COMMAND, "check", flag, user=3, env=theirs, status=1)
    seen = login_node.path("/tmp/seen").read_text()
    assert "LD_LIBRARY_PATH=/srv/modules\n" in seen
    assert re.findall(r".*(?:my tools|PYTHON|SSL_|LC_CTYPE).*", seen) == []


@pytest.mark.parametrize(
    "store",
    [
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/certs/ca-certificates.crt",
    ],
    ids=["Red Hat", "SUSE", "Debian"],
)
def test_the_hosts_certificate_store_is_used(login_node, certificates, store):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificates.folder / "server.crt", certificates.folder / "server.key")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        check = [COMMAND, "check", f"--slurm.rest-url=https://127.0.0.1:{server.server_port}"]
        try:
            login_node.run(*check, user=3, status=1)
            assert asked == []
            login_node.write(store, (certificates.folder / "ca.crt").read_text())
            login_node.run(*check, user=3, status=1)
            assert asked
        finally:
            login_node.path(store).unlink(missing_ok=True)
            server.shutdown()


# rpm's database is empty on Debian, so this package stands for the host's own.
_HOST_SPEC = """Name: host
Version: 1
Release: 1
Summary: host
License: MIT
Provides: /bin/sh, /usr/sbin/useradd, libc.so.6(GLIBC_2.28)(64bit)
Provides: libgcc_s.so.1()(64bit), libstdc++.so.6()(64bit)
%description
%files
"""
_PACKAGE_TOOLS = {
    "deb": (["dpkg", "--force-confdef", "--install"], ["dpkg", "--remove"], SETTINGS),
    "rpm": (["rpm", "--upgrade"], ["rpm", "--erase"], f"{SETTINGS}.rpmsave"),
}


@pytest.mark.parametrize("kind", ["deb", "rpm"])
def test_a_package_installs_upgrades_and_is_removed(kind, dist, tree, tmp_path):
    install, remove, saved_settings = _PACKAGE_TOOLS[kind]
    newer = Path(shutil.copytree(tree, tmp_path / "newer", symlinks=True))
    (newer / "share/config.yml").write_text("# The next release has another example.\n")
    (newer / "README.md").write_text("newer")
    with Host(tmp_path, BARE) as host:
        if kind == "rpm":
            host.write("/mnt/host.spec", _HOST_SPEC)
            host.run("rpmbuild", "-bb", "--define=_rpmdir /mnt", "/mnt/host.spec")
            host.run(*install, "/mnt/x86_64/host-1-1.x86_64.rpm")
        host.run(*install, host.receive(*dist.glob(f"*.{kind}")))
        check = ["runuser", "-u", "hpc-exporter", "--", "hpc-exporter", "check", "--demo"]
        assert host.run(*check, f"--config.file={SETTINGS}").endswith("No faults\n")
        assert host.run("stat", "-c", "%U %a", "/var/lib/hpc-exporter") == "hpc-exporter 700\n"
        changeable = ["!", "-type", "l", "(", "-perm", "/022", "-o", "!", "-uid", "0", ")"]
        assert host.run("find", "/opt/hpc-exporter", "/etc/hpc-exporter", *changeable) == ""
        units = ["hpc-exporter.service", "hpc-exporter-sstat.socket"]
        host.run("systemd-analyze", "verify", *units)
        host.run("systemctl", "enable", *units)

        host.write(SETTINGS, EDITED)
        host.write("/var/lib/hpc-exporter/state", "kept")
        host.run(*install, host.receive(getattr(formats, kind)(newer, tmp_path, release=2)))
        assert host.path("/opt/hpc-exporter/README.md").read_text() == "newer"
        assert host.path(SETTINGS).read_text() == EDITED
        assert host.run("systemctl", "is-enabled", *units).split() == ["enabled", "enabled"]
        assert host.run(*check, f"--config.file={SETTINGS}").endswith("No faults\n")

        host.run(*remove, "hpc-exporter")
        places = ["/usr/bin", "/usr/lib/systemd", "/etc/systemd"]
        assert host.run("find", *places, "-name", "hpc-exporter*") == ""
        assert not host.path("/opt/hpc-exporter").exists()
        assert host.path(saved_settings).read_text() == EDITED
        assert host.path("/var/lib/hpc-exporter/state").read_text() == "kept"
        if kind == "deb":
            host.run("dpkg", "--purge", "hpc-exporter")
            assert host.run("find", "/etc", "/var/lib", "-name", "hpc-exporter*") == ""


@pytest.fixture(scope="module")
def ansible_host(tree, tmp_path_factory):
    with Host(tmp_path_factory.mktemp("host"), WITH_ANSIBLE) as host:
        shutil.copytree(tree / "share/ansible", host.path("/srv/ansible"))
        host.write("/srv/hosts", "[hpc_exporter]\nlocalhost ansible_connection=local\n")
        yield host


def play(host, variables, status=0):
    """The playbook's output."""
    arguments = ["-i", "/srv/hosts", "-e", json.dumps(variables), "/srv/ansible/site.yml"]
    env = {"LC_ALL": "C.UTF-8", "SYSTEMD_OFFLINE": "1", "ANSIBLE_PIPELINING": "1"}
    return host.run("ansible-playbook", *arguments, env=env, status=status)


def test_the_role_passes_ansible_lint(ansible_host):
    lint = ["ansible-lint", "--offline", "--strict", "--profile=production", "--format=json"]
    found = ansible_host.run("env", "-C", "/srv/ansible", *lint, env={"LC_ALL": "C.UTF-8"})
    assert json.loads(found) == []


def test_the_role_sets_up_a_host_that_reads_other_users_usage(ansible_host, dist, cluster):
    host, slurm = ansible_host, {"command-folder": f"{cluster.folder}/bin"}
    slurm["conf"] = cluster.env["SLURM_CONF"]
    variables = {
        "hpc_exporter_package": host.receive(*dist.glob("*.deb")),
        "hpc_exporter_settings": {"slurm": slurm},
        "hpc_exporter_uid": sandbox.FIRST_UID + 3,
        "hpc_exporter_sstat_helper": True,
        "hpc_exporter_slurm_user": "root",
    }
    # No systemd opens the socket here, so the role's check must fail, and start nothing.
    assert "the sstat helper does not answer" in play(host, variables, status=2)
    assert host.run("systemctl", "is-enabled", "hpc-exporter", status=1) == "disabled\n"
    assert yaml.safe_load(host.path(SETTINGS).read_text()) is None  # still the example

    unit = host.path("/usr/lib/systemd/system/hpc-exporter-sstat.service").read_text()
    added = host.path("/etc/systemd/system/hpc-exporter-sstat.service.d/ansible.conf").read_text()
    assert "\nUser=root\n" in added
    activate = ["systemd-socket-activate", f"--listen={HELPER_SOCKET}"]
    activate += [f"--setenv={each}" for each in re.findall(r'^Environment="(.*)"', added, re.M)]
    with host.start(*activate, *re.search("^ExecStart=(.*)", unit, re.M)[1].split()):
        wait_for(host.path(HELPER_SOCKET).exists)
        host.run("chown", "hpc-exporter", HELPER_SOCKET)
        assert re.search(r"changed=[1-9].*failed=0", play(host, variables))
        assert re.search(r"changed=0 .*failed=0", play(host, variables))
        once = ["runuser", "-u", "hpc-exporter", "--", "hpc-exporter", "once"]
        got = Exposition(host.run(*once, f"--config.file={SETTINGS}"))
    [job] = got.labels("slurm_job_info", "job_id", user="30001")  # this host knows no user1
    assert got.value("slurm_job_memory_used_bytes", job_id=job) > 0
    written = yaml.safe_load(host.path(SETTINGS).read_text())
    assert written == {"slurm": slurm | {"sstat-socket": HELPER_SOCKET}}
    assert host.run("id", "-u", "hpc-exporter") == f"{sandbox.FIRST_UID + 3}\n"
    enabled = host.run("systemctl", "is-enabled", "hpc-exporter", "hpc-exporter-sstat.socket")
    assert enabled.split() == ["enabled", "enabled"]
