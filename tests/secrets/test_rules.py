"""What is taken for a secret, and what is not."""

import json
import random
import re
import string
import sys
import sysconfig
from pathlib import Path
from urllib.parse import urlencode

import pytest

import agentic
from agentic import agentic_function
from agentic._secrets.patterns import regex
from agentic._tree.view import view
from support import lines
from support.secrets_corpus import ORDINARY_TEXTS, ORDINARY_VALUES, RANDOM, SECRET_TEXTS, SECRET_VALUES, UUID

NOT_THE_LIBRARY = {"test", "tests", "idle_test", "lib2to3", "site-packages", "dist-packages"}


@agentic_function
def echo(value):
    return value


@pytest.fixture(autouse=True)
def no_files():
    agentic.configure(save="never")


def recorded(value):
    echo(value)
    echo.context.save("value.jsonl")
    return lines("value.jsonl")[0]["output"]


def unlabelled(text):
    return text.replace("«", "").replace("»", "")


def short(value):
    return str(value)[:50]


@pytest.mark.parametrize("labelled", SECRET_TEXTS, ids=short)
def test_a_secret_in_a_text_is_masked_and_the_rest_stays(labelled):
    text = unlabelled(labelled)
    assert recorded(text) == re.sub("«[^»]*»", "[redacted]", labelled)


@pytest.mark.parametrize("labelled", SECRET_TEXTS, ids=short)
def test_a_secret_is_masked_among_many_other_texts_too(labelled):
    others = [f"line {number} " * 100 for number in range(10)]
    text = unlabelled(labelled)
    assert recorded([*others, text, "end"]) == [*others, re.sub("«[^»]*»", "[redacted]", labelled), "end"]


@pytest.mark.parametrize("name", ["contraseña", "CONTRASEÑA", "Hasło", "ŞİFRE", "Пароль", "数据库密码", "비밀번호"])
@pytest.mark.parametrize(
    "write",
    [json.dumps, lambda form: json.dumps(json.dumps(form)), lambda form: repr(str(form).encode()), urlencode],
    ids=["JSON", "JSON in JSON", "bytes", "URL"],
)
def test_a_name_is_read_through_its_escapes(name, write):
    text = write({"città": "Москва 🙂", name: "hunter22x", "id": UUID})
    assert recorded([text, "it was hunter22x"]) == [text.replace("hunter22x", "[redacted]"), "it was [redacted]"]


@pytest.mark.parametrize("labelled", [text for text in SECRET_TEXTS if not unlabelled(text).isascii()], ids=short)
def test_a_text_is_masked_alike_with_its_letters_escaped(labelled):
    def escaped(text):
        return re.sub(r"[^\x00-\x7f]", lambda letter: json.dumps(letter[0])[1:-1], text)

    assert recorded(escaped(unlabelled(labelled))) == escaped(re.sub("«[^»]*»", "[redacted]", labelled))


@pytest.mark.parametrize("password", [RANDOM, "girasol", "синий кит", "c’est la vie", "x(9;k,Lm#2"])
@pytest.mark.parametrize(
    "line",
    [
        "Пароль: «{}»",
        "Mot de passe : “{}”",
        "Mot de passe\u00a0: «\u00a0{}\u00a0»",
        "密码：「{}」，请登录",
        "Ihr Passwort: „{}“, danke",
        "Your password: ‘{}’.",
    ],
)
def test_a_password_is_masked_inside_any_quotation_marks(line, password):
    assert recorded(line.format(password)) == line.format("[redacted]")


@pytest.mark.parametrize("value", ORDINARY_TEXTS + ORDINARY_VALUES, ids=short)
def test_what_only_seems_to_be_a_secret_stays(value):
    assert recorded(value) == value


@pytest.mark.parametrize("value", SECRET_VALUES, ids=short)
def test_a_secret_in_a_value_is_masked_and_followed(value):
    masked, mention = recorded([value, f"it was {RANDOM}"])
    assert RANDOM not in json.dumps(masked)
    assert mention == "it was [redacted]"


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        (lambda name, value: None, "DB_PASSWORD"),
        (lambda key, new_value: None, "api_key"),
        (lambda selector, text: None, "#password"),
        (lambda label, text: None, "密码"),
        (lambda label, text: None, "비밀번호"),
    ],
)
def test_a_generated_argument_is_masked_after_an_argument_that_names_a_secret(tool, name):
    traced = agentic_function(tool)
    traced(name, RANDOM)
    traced.context.save("tool.jsonl")
    assert list(agentic.load("tool.jsonl").params.values()) == [name, "[redacted]"]


@pytest.mark.parametrize("password", ["$uperman", "$ecretPass", "$MONEY", "$$ecret", "${9fj2k}"])
def test_a_password_that_starts_with_a_dollar_is_masked_and_followed(password):
    assert recorded([{"password": password}, f"tried {password}"]) == [{"password": "[redacted]"}, "tried [redacted]"]


@pytest.mark.parametrize("password", ["hidden", "object", "the key is here", "SUPER_SECRET_PASSWORD", "<Tiger>"])
def test_an_argument_with_a_sure_name_is_masked_though_it_reads_as_a_placeholder(password):
    login = agentic_function(lambda password, note: None)
    login(password, f"not {password}")
    login.context.save("login.jsonl")
    assert agentic.load("login.jsonl").params == {"password": "[redacted]", "note": f"not {password}"}


@pytest.mark.parametrize(("length", "most_missed"), [(12, 50), (16, 20), (20, 8), (32, 2)])
def test_most_random_tokens_of_letters_alone_are_masked(length, most_missed):
    letters = random.Random(length)
    tokens = [{"token": "".join(letters.choices(string.ascii_lowercase, k=length))} for _ in range(200)]
    assert sum(each != {"token": "[redacted]"} for each in recorded(tokens)) <= most_missed


@pytest.mark.parametrize(
    "line", ["db:\n  password: {}\n", "[db]\npassword = {}\n", "DB_PASSWORD={}", "created user ann password={} ok"]
)
def test_nearly_all_generated_passwords_with_punctuation_and_no_quotes_are_masked(line):
    chance, characters = random.Random(line), string.ascii_letters + string.digits + string.punctuation
    passwords = ["".join(chance.choices(characters, k=20)) for _ in range(500)]
    texts = recorded([line.format(password) for password in passwords])
    shown = [
        each for each, text in zip(passwords, texts, strict=True) if any(each[n : n + 6] in text for n in range(15))
    ]
    assert len(shown) <= 10


@pytest.mark.parametrize(
    "value",
    [
        {"Set-Cookie": f"sid={RANDOM}; Expires=Wed, 21 Oct 2026 07:28:00 GMT"},
        {"Cookie": f"sid={RANDOM}; Domain=example.com"},
        {"cookie": f"next=https://x.example/home; sid={RANDOM}"},
        {"credentials": json.dumps({"user": "ann", "key": RANDOM})},
        {"auth": f"SSWS {RANDOM}"},
    ],
    ids=short,
)
def test_a_credential_among_other_parts_of_a_value_is_masked(value):
    assert recorded(value) == dict.fromkeys(value, "[redacted]")


@pytest.mark.parametrize(("user", "name"), [("user", "pass"), ("uid", "pwd")])
def test_pass_or_pwd_beside_a_user_is_a_password_though_it_is_a_word(user, name):
    assert recorded({user: "ann", name: "lettersonly"}) == {user: "ann", name: "[redacted]"}


def test_an_allowed_name_is_left_alone_in_a_url():
    agentic.configure(allow_names=["sig"])
    assert recorded(f"https://x.example/?sig={RANDOM}") == f"https://x.example/?sig={RANDOM}"


def changed_files(folder, left_out=frozenset()):
    """The Python files below a folder that don't pass through a tool unchanged."""
    paths = [path for path in folder.rglob("*.py") if left_out.isdisjoint(path.relative_to(folder).parts)]
    assert len(paths) > 20
    agentic.configure(max_value_bytes=16 << 20)
    read = agentic_function(lambda path: path.read_text("utf-8", "replace"))
    changed = []
    for path in paths:
        source = read(path)
        if view(read.context, "prompt").output.value() != source:
            changed.append(str(path.relative_to(folder)))
    return changed


def test_the_standard_librarys_source_passes_almost_unchanged():
    changed = changed_files(Path(sysconfig.get_path("stdlib")), NOT_THE_LIBRARY)
    assert len(changed) <= 3, changed


@pytest.mark.slow
@pytest.mark.parametrize("package", ["openai", "anthropic", "google.genai", "httpx"])
def test_an_sdks_source_passes_almost_unchanged(package):
    changed = changed_files(Path(pytest.importorskip(package).__file__).parent, {"tests"})
    assert len(changed) <= 3, changed


def test_a_keys_prefix_inside_encrypted_reasoning_is_no_key():
    encrypted, key = f"gAAAAAB{'x7Qp' * 60}-sk-{'R2dZ' * 20}==", f"sk-{'R2dZ' * 10}"
    assert recorded(f"{encrypted} {key}") == f"{encrypted} [redacted]"


@pytest.mark.parametrize("value", [{"token": 48291377}, {"pin": 4821}, {"pin": "0482"}], ids=str)
def test_a_number_that_is_a_token_or_a_pin_is_masked(value):
    assert recorded(value) == dict.fromkeys(value, "[redacted]")


def test_every_pattern_that_waits_for_its_first_use_compiles():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("agentic.")]
    waiting = [each for module in modules for each in vars(module).values() if type(each) is type(regex(""))]
    assert len(waiting) > 100
    assert all(pattern.groups >= 0 for pattern in waiting)
