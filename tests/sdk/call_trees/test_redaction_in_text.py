"""Exactly what is removed from a text, and what stays."""

import json
import random
import re
import shlex

import pytest

import trailbeam
from tests.sdk.call_trees.attempts import slot
from trailbeam._call_trees.redaction import Redactor

# «…» must become [redacted], and ⟦…⟧ must become [redacted, with what follows].
TEXTS = [
    "postgres://«u:pa/ss»@db/shop",
    "postgres://«u:12/s?s#»@db",
    "amqp://«u:p@a/ss»@mq and more",
    "redis://«:pass»@cache:6379/0",
    "https://«user@corp:pa/ss»@host",
    f"https://«aws:{'x/' * 600}»@packages.example.com/simple",
    "git clone https://«TOKEN»@host/a/@b.git",
    "https://example.com:8443/a@b http://[::1]:80/@me https://example.com/?to=a@b",
    '{"url":"redis://cache:6379","email":"a@b"}',
    '["redis://cache:6379", "a@b"] {"url": "http://host:{port}", "email": "a@b"}',
    'postgres://«u:pa","ss»@db/shop amqp://«u:", p@a/ss»@mq',
    "CREATE ROLE app WITH ENCRYPTED PASSWORD '«it''s»' VALID UNTIL '2030-01-01'",
    "alter user app password E'«a\\'b»';",
    "ALTER ROLE app PASSWORD $$«x y»$$ LOGIN",
    "SELECT PASSWORD('«x»'), 1",
    "CREATE USER 'app'@'%' IDENTIFIED BY '«x»' REQUIRE SSL",
    "ALTER USER app IDENTIFIED WITH caching_sha2_password BY '«x»'",
    "create user app identified by «x» default tablespace users",
    "<user>ann</user><password>«x <y»</password><order>o-1</order>",
    '<wsse:Password Type="text">«<![CDATA[x]]>»</wsse:Password><id>1</id>',
    "<credentials>«<a>x</a>»</credentials><token/><id>1</id>",
    '<add key="ApiKey" value="«x»"/><add key="Color" value="red"/>',
    '<db host="h" password="«x»">orders</db>',
    '<credentials user="ann" password="«x»">«y»</credentials>',
    "<Credentials object at 0x1> was identified as stale for order o-1",
    """WHERE "pin" = ⟦1234 AND order_id = 7⟧""",
    """'{"password": "«a\\\\"b»", "order_id": "o-1"}'""",
    """{'credentials': «{'a': b')x'}», 'order_id': 'o-1'}""",
    """login --password '«it'"'"'s»' --host db""",
    "<Name>db-password</Name><Value>«x»</Value>",
    '[{"Name": "/prod/db-password", "Value": "«x»"}, {"Name": "color", "Value": "red"}]',
    "<password>⟦x and no end⟧",
    "Command '['mysql', '--password', '«x»', 'shop']' returned 1",
    '["--api-key", "«x»", "--pin", «1234», "--verbose"]',
    "[('Cookie', '«x»'), ('Accept', 'a')] ['id', 'password', 'email']",
    "run --password «x» --host db --token '«a b»' --no-password --secret=«y» z",
    "mysql -u ann -p«x» shop; mariadb-dump -p'«a b»' -P3306 -p shop",
    "Command '['mysql', '-p«a b»', '-p', 'shop']' returned 1",
    "docker login -p «x» host && redis-cli -a '«y»' ping",
    "mkdir -pv a; ssh -p 22 host; ls -a b",
    "curl -u «ann:x» https://example.com; sort -u names",
    '{"pin": «1234», "order_id": "o-1"}',
    '{"pin":«1234»,"token":«true»,"otp":«-1.5»},{"order_id":"o-1"}',
    "{'pin': «Decimal('1,2')», 'token': «<Token a, b>», 'order_id': 'o-1'}",
    '{"password": "«ends in \\\\»", "order_id": "o-1"}',
    '{"password":\n  "«x»", "order_id": "o-1"}',
    '{"credentials": «{"a": "}", "b": "x", "c": "{"}», "order_id": "o-1"}',
    '{"url": "https://h/?token=«x»", "note": "pin: «1»", "order_id": "o-1"}',
    '{"error": "bad token ", "order_id": "o-1"}',
    "pin: «1234», order_id: o-1",
    "pin=«1234»,order_id=o-1 Server=h;Pwd=«x»;Database=shop",
    'password = "«""x y""»" and more',
    "Authorization: «Basic eDp5»\r\nAccept: a",
    "Cookie: ⟦a=1; b=2⟧\nAccept: a",
    "password: ⟦two words for order o-1⟧\nnext line",
    "private_key: ⟦|\n  one\n  two⟧\norder_id: o-1",
    '{"password": "⟦never closed, order_id: o-1⟧',
    '{"token": ⟦[1, 2, "order_id"⟧',
]


def original_and_redacted(marked):
    original = re.sub("[«»⟦⟧]", "", marked)
    marked = re.sub("«[^»]*»", "[redacted]", marked)
    return original, re.sub("⟦[^⟧]*⟧", "[redacted, with what follows]", marked)


@pytest.mark.parametrize("marked", TEXTS, ids=lambda marked: marked[:50])
def test_only_the_secret_is_removed_or_else_the_mark_says_so(finished, marked):
    original, redacted = original_and_redacted(marked)
    trailbeam.step(capture="output")(lambda: original)()

    assert slot(finished()[0], "output") == redacted


def quoted(password, quote_as, backslash_as="\\"):
    return "'" + password.replace("\\", backslash_as).replace("'", quote_as) + "'"


LANGUAGES = {
    "sql": lambda password: "alter role a password " + quoted(password, "''") + " login",
    "mysql": lambda password: "create user a identified by " + quoted(password, r"\'", r"\\") + " require x",
    "shell": lambda password: "run --password " + quoted(password, r"'\''") + " --host db",
    "shlex": lambda password: f"mysql -p{shlex.quote(password)} shop",
    "arguments": lambda password: repr(["mysql", f"-p{password}", "shop"]),
    "json": lambda password: json.dumps({"password": password, "order": "o"}),
    "python": lambda password: f"connect(password={password!r}, host='db')",
    "url": lambda password: f"postgres://u:{password.replace(' ', '')}@db/shop",
    "url with a comma": lambda password: f'postgres://u:Q", {password}@db/shop',
}


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("nest", [str, repr, lambda text: json.dumps({"text": text})])
def test_no_part_of_a_password_with_quotes_and_backslashes_is_left(language, nest):
    choices = random.Random(1).choices
    for _ in range(200):
        password = "Q" + "".join(choices([*"\\\\''\"\"}] !{)", ", "], k=3)) + "-Z"
        text = nest(LANGUAGES[language](password))
        redacted, _ = Redactor((), (), lambda _: None).scrub(text, 1000)

        assert not re.search("[QZ]", redacted), text


def test_json_inside_json_keeps_its_other_fields(finished):
    def nested(password, pin):
        inner = f'{{"password": {json.dumps(password)}, "pin": {pin}, "order_id": "o-1"}}'
        return json.dumps({"Message": json.dumps({"body": inner}), "id": 7})

    trailbeam.step(capture="output")(lambda: nested('a " b \\', 1234))()

    assert slot(finished()[0], "output") == nested("[redacted]", "[redacted]")
