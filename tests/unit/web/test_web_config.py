"""Which web configurations are accepted, and what each one means for PrivateData."""

import pytest
from cryptography.hazmat.primitives import serialization

from exporter.core.errors import SettingsError
from exporter.web.security import Security
from tests.lab.exporter import run
from tests.support.deploy import CLIENT_CERTIFICATES, HASH, TLS, USER, USERS

IF_GIVEN = CLIENT_CERTIFICATES.replace("RequireAndVerifyClientCert", "VerifyClientCertIfGiven")
HEADERS = "http_server_config:\n  headers:\n    "

REFUSED = {
    "": "sets nothing",
    "# basic_auth_users:\n": "sets nothing",
    "basic_auth_users:\n": "sets nothing",
    f"{TLS}basic_auth_users:\n  alice:\n": "no user with a hash",
    "basic_auth_users:\n  alice: hunter2\n": "not a bcrypt hash",
    f"basic_auth_users:\n  alice: {HASH[:-1]}\n": "not a bcrypt hash",
    f"basic_auth_users:\n  alice:{HASH}\n": "line 2: expected 'name: value'",
    f"basic_auth_users:\n  'alice:hunter2': {HASH}\n": "holds a colon",
    f"{USERS}  {USER}: {HASH}\n": "set twice",
    f"basic_auth_user:\n  alice: {HASH}\n": "did you mean 'basic_auth_users'",
    f"{USERS}rate_limit:\n  burst: 1\n": "line 3: 'rate_limit' is not a supported setting",
    "tls_server_config:\n  key: hunter2\n": "'key' is not a supported setting",
    "tls_server_config:\n  cert_file: server.crt\n": "key_file",
    f"{TLS}  curve_preferences: [X25519]\n": "'curve_preferences' is not a supported setting",
    f"{TLS}  min_version: TLS10\n": "TLS10",
    f"{TLS}  min_version: TLS13\n  max_version: TLS12\n": "min_version is above",
    f"{TLS}  cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]\n": "RC4_128_SHA is not supported",
    f"{TLS}  client_auth_type: RequireAnyClientCert\n": "RequireAnyClientCert",
    f"{TLS}  client_auth_type: RequireAndVerifyClientCert\n": "need each other",
    f"{TLS}  client_ca_file: ca.crt\n": "need each other",
    f"{IF_GIVEN}  client_allowed_sans: [a]\n": "client_allowed_sans needs",
    f"{CLIENT_CERTIFICATES}  client_allowed_sans: []\n": "client_allowed_sans",
    CLIENT_CERTIFICATES.replace("ca.crt", "client.key"): "client.key holds no certificate",
    TLS.replace("server.crt", "none.crt"): "none.crt is missing",
    TLS.replace("server.key", "server.crt"): "server.crt holds no private key",
    TLS.replace("server.key", "client.key"): "key values mismatch",
    "http_server_config:\n  http2: true\n": "http2 is not supported",
    f"{HEADERS}Server: x\n": "'Server' is not a supported setting",
    f"{HEADERS}X-Frame-Options: allow\n": "x-frame-options",
    f'{HEADERS}X-XSS-Protection: "1\\r\\nSet-Cookie: a"\n': "x-xss-protection",
}


def load(certificates, text):
    certificates.web_config(text)
    return Security(certificates.folder / "web.yml").policy


@pytest.mark.parametrize(("text", "cause"), REFUSED.items(), ids=REFUSED.values())
def test_what_is_not_supported_is_refused(certificates, text, cause):
    with pytest.raises(SettingsError, match=cause) as refusal:
        load(certificates, text)
    assert "hunter2" not in str(refusal.value)
    assert HASH[10:40] not in str(refusal.value)


def test_an_encrypted_key_is_refused_without_a_prompt(certificates):
    path = certificates.folder / "server.key"
    key = serialization.load_pem_private_key(path.read_bytes(), None)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    path.write_bytes(key.private_bytes(*form, serialization.BestAvailableEncryption(b"x")))
    with pytest.raises(SettingsError, match="is encrypted"):
        load(certificates, TLS)


@pytest.mark.parametrize("command", [[], ["check"]])
def test_a_refusal_is_one_line(certificates, command):
    done = run(*command, "--demo", certificates.web_config(f"{USERS}rate_limit: {{}}\n"))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "web.yml, line 3: 'rate_limit'" in done.stderr


@pytest.mark.parametrize(
    ("text", "authenticates"),
    [(TLS, False), (IF_GIVEN, False), (USERS, True), (CLIENT_CERTIFICATES, True)],
    ids=["TLS", "optional certificate", "password", "certificate"],
)
def test_only_a_demand_counts_as_authentication(certificates, text, authenticates):
    assert load(certificates, text).authenticates is authenticates


def test_files_as_windows_saves_them_mean_the_same(certificates):
    text = CLIENT_CERTIFICATES + "\n" + USERS
    clean = load(certificates, text).config
    for name in ("server.crt", "server.key", "ca.crt"):
        path = certificates.folder / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert (
        load(certificates, "\ufeff# Web settings\n" + text.replace("\n", " \r\n")).config == clean
    )
