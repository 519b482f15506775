import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.models import redact

BODY = "a1B2" * 9


@pytest.mark.parametrize(
    "key",
    [
        *(prefix + BODY for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "hf_", "ghp_", "AIza")),
        *(prefix + BODY for prefix in ("sk_live_", "rk_test_", "whsec_", "glpat-", "npm_", "pypi-AgE")),
        f"SG.{BODY}.{BODY}",
        f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}",
        "AKIA" + "A1" * 8,
    ],
)
@pytest.mark.parametrize("around", ["{}", "key={}.", '{{"key": "{}"}}', "b'line\\n{}'", "key%3D{}"])
def test_the_usual_shapes_of_key_are_blanked(key, around):
    assert redact(around.format(key)) == around.format("[redacted]")


@pytest.mark.parametrize("kind", ["PRIVATE KEY", "RSA PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n", " "])
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_private_key_is_blanked_even_if_it_is_cut_short(kind, line_break, is_whole):
    lines = [f"-----BEGIN {kind}-----", BODY, f"{BODY}+/==", *[f"-----END {kind}-----"] * is_whole]
    assert redact(f"Use {line_break.join(lines)} to sign.") == "Use [redacted] to sign."


def test_a_bearer_token_and_the_password_in_a_url_are_blanked():
    assert redact(f"Bearer {BODY} postgresql://ann:pa55@db/shop") == (
        "Bearer [redacted] postgresql://ann:[redacted]@db/shop"
    )


@pytest.mark.parametrize(
    "name",
    ["ACME_API_KEY", "ACME_TOKEN", "CLIENT_SECRET", "PGPASSWORD", "DB_PASS", "MYSQL_PWD", "API_KEY_PROD"],
)
def test_a_secret_variable_is_blanked_as_soon_as_it_is_set_or_changed(monkeypatch, name):
    assert redact("open sesame") == "open sesame"
    monkeypatch.setenv(name, "open sesame\n")
    assert redact("Say open sesame.") == "Say [redacted]."
    monkeypatch.setenv(name, "another word")
    assert redact("open sesame, another word") == "open sesame, [redacted]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", "none"),
        ("MAX_TOKENS", "100000000"),
        ("KEY_FILE", "keys/server.pem"),
        ("MONKEY", "capuchins"),
        ("SORT_KEY", "created_at"),
        ("PARTITION_KEY", "customerAccountId"),
        ("CACHE_KEY", "orders:v2:latest"),
        ("S3_KEY", "exports/2026/orders.csv"),
        ("JIRA_PROJECT_KEY", "PLATFORM"),
        ("TOKEN_HEADER", "Authorization"),
        ("PASSWORD_POLICY", "standard"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("POSTGRES_PASSWORD", "postgres"),
    ],
)
def test_placeholders_and_other_variables_are_kept(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert redact(value) == value


@pytest.mark.parametrize(
    "text",
    [
        "a task-specific-lesson-for-HumanEval-42",
        "hf_hub_download_with_retries()",
        "npm_config_registry_URL",
        "-----BEGIN CERTIFICATE-----",
        "http://localhost:8000/v1?to=a@b.c",
        "postgresql://ann:${DB_PASSWORD}@db/shop or postgresql://ann:<password>@db/shop",
    ],
)
def test_ordinary_text_is_kept(text):
    assert redact(text) == text


@given(st.text(), st.text())
def test_a_named_secret_is_blanked_wherever_it_stands(before, after):
    assert "hunter2hunter2" not in redact(f"{before}hunter2hunter2{after}", "hunter2hunter2")


@pytest.mark.parametrize("name", ["MAPS_KEY", "SECRET_KEY_BASE", "TOKEN_FOR_CI"])
@pytest.mark.parametrize(
    "value", ["9f86d081884c7d65", "123e4567-e89b-12d3", "qZkWpXbTnRvLsYdG", "4815162342108"]
)
def test_a_random_value_is_blanked_under_a_name_that_is_not_certain(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert redact(f"Send {value}.") == "Send [redacted]."
