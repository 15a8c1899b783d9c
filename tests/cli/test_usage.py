"""Help, mistakes in the arguments, the choice of language, and the program's streams."""

import errno
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tallybayes import TallyError, load, locale
from tallybayes.cli.app import COMMANDS, parser
from tallybayes.display import text_width
from tallybayes.locale import current_language
from tallybayes.locale.choice import set_language

EXAMPLES = Path(__file__).parents[2] / "examples"
WINE, BUYS = EXAMPLES / "wine.csv", EXAMPLES / "buys_computer_zh.txt"
PROGRAM = [sys.executable, "-m", "tallybayes"]
LANGUAGE_VARIABLES = ("TALLYBAYES_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")


@pytest.fixture
def marked_translation(monkeypatch):
    """In Chinese, every text that is looked up comes back between 【 and 】."""

    class Marking:
        def gettext(self, text):
            return f"【{text}】"

        def ngettext(self, one, many, count):
            return f"【{many}】"

    read = locale._read_catalogue
    monkeypatch.setattr(
        locale, "_read_catalogue", lambda code: Marking() if code == "zh" else read(code)
    )


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_fits_the_screen(cli, monkeypatch, command, language):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(command, "--help", "--lang", language).out.splitlines()
    examples = [line for line in lines if line.startswith(f"    tallybayes {command} ")]
    assert examples
    assert max(text_width(line) for line in lines if line not in examples) <= 80
    for example in examples:
        parser(command).parse_args(shlex.split(example.split(" > ")[0])[2:])


def test_all_of_a_help_page_is_looked_up(cli, marked_translation):
    page = cli("train", "-h", "--lang=zh").out
    for text in (
        "Usage:",
        "Learn a model",
        "For example",
        "Options",
        "The classroom",
        "The decimal mark",
    ):
        assert f"【{text}" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tran", 'there is no command "tran"'),
        ("--json", "name a command"),
        ("train a -o b --alpah 1", 'Did you mean "--alpha"'),
        ("train a", "--output is required"),
        ("show", "MODEL is required"),
        ("train a -o", "-o needs a value"),
        ("train a -o b -o c", "given twice"),
        ("train a -o b --alpha one", '--alpha needs a number, not "one"'),
        ("train a -o b --ddof 0.5", "--ddof needs a whole number"),
        ("train a -o b --unseen zero", 'Use one of "skip", "count"'),
        ("show a b c d", 'no use for "d"'),
        ("predict a b --reasons 101", "--reasons: 101 is out of range"),
        ("explain a --data b --row 0", "--row: 0 is too small"),
    ],
)
def test_a_mistake_in_the_arguments_is_named_in_our_words(
    cli, marked_translation, arguments, message
):
    assert message in cli(*arguments.split(), status=2).err
    translated = cli("--lang", "zh", *arguments.split(), status=2).err
    assert translated.startswith("【error: 【【")
    assert "cannot be read" not in translated


@pytest.mark.parametrize(
    ("variables", "language"),
    [
        ({"LANG": "zh_CN.UTF-8"}, "zh"),
        ({"LANG": "zh_CN.UTF-8", "LC_ALL": "C"}, "en"),
        ({"LANG": "zh_CN.UTF-8", "TALLYBAYES_LANG": "en"}, "en"),
        ({"LANG": "en_GB.UTF-8", "TALLYBAYES_LANG": "ZH-Hans"}, "zh"),
        ({"LANG": "fr_FR.UTF-8"}, "en"),
        ({"LANGUAGE": "fr:zh_CN:en", "LANG": "fr_FR.UTF-8"}, "zh"),
        ({"LANGUAGE": "fr:en_GB:zh", "LANG": "zh_CN.UTF-8"}, "en"),
        ({"LANGUAGE": "::zh"}, "zh"),
    ],
)
def test_the_system_gives_the_default_language(monkeypatch, variables, language):
    for name in LANGUAGE_VARIABLES:
        monkeypatch.setenv(name, variables.get(name, ""))
    assert current_language() == language


def test_a_locale_that_python_cannot_read_is_english(monkeypatch):
    for name in LANGUAGE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("locale._setlocale", lambda *_: "English-Nowhere")
    assert current_language() == "en"


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (OSError(errno.EINVAL, "Invalid argument"), 0),
        (OSError(errno.EINVAL, "Invalid argument", "a?.csv"), 2),
        (OSError(errno.ENOSPC, "No space left on device"), 2),
    ],
)
def test_a_closed_pipe_on_windows_is_no_error(cli, monkeypatch, fault, status):
    class Failing(io.StringIO):
        def write(self, _):
            raise fault

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Failing())
        assert bool(cli("--help", status=status).err) == bool(status)


def test_an_error_fits_a_terminal(cli, monkeypatch):
    in_a_pipe = cli("tran", status=2).err
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    on_screen = cli("tran", status=2).err
    assert on_screen.split() == in_a_pipe.split()
    assert max(map(len, on_screen.splitlines())) <= 40 < max(map(len, in_a_pipe.splitlines()))


def test_markdown_is_offered_wherever_json_is(cli):
    pages = [cli(command, "--help").out for command in COMMANDS]
    assert [page for page in pages if "  --json " in page and "  --markdown " not in page] == []
    assert "do not go together" in cli("show", "m", "--json", "--markdown", status=2).err


def test_no_example_advises_single_quotes(cli):
    """Windows' cmd passes them on as part of the word."""
    for command in COMMANDS:
        assert not re.search(r" '\S", cli(command, "--help").out)


def test_a_choice_beats_the_variable(cli, monkeypatch, marked_translation):
    monkeypatch.setenv("TALLYBAYES_LANG", "zh")
    assert "【" in cli("--help").out
    assert "【" not in cli("--help", "--lang", "en").out
    assert current_language() == "zh"
    set_language("en")
    assert current_language() == "en"
    set_language(None)
    assert current_language() == "zh"


def test_an_unknown_language_is_refused(cli, monkeypatch):
    assert '--lang: there is no language "xx"' in cli("show", "m", "--lang", "xx", status=2).err
    with pytest.raises(TallyError, match='"en", "zh"'):
        set_language("klingon")
    monkeypatch.setenv("TALLYBAYES_LANG", "cn")
    assert "TALLYBAYES_LANG: there is no" in cli("show", "m", status=2).err


def test_a_label_may_start_with_a_minus_sign(cli):
    Path("a.csv").write_text("x,class\na,-1\nb,1\na,1\n")
    cli("train", "a.csv", "--classic", "--prior", "-1=0.3,1=0.7", "-o", "m")
    assert load("m").predict_proba([[None]])[0] == pytest.approx([0.3, 0.7])
    scored = cli("predict", "m", "a.csv", "--threshold", "-1=0", "--reasons-for", "-1").out
    assert [line.split(",")[2] for line in scored.splitlines()[1:]] == ["-1"] * 3


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, check=True)
    return {line.split()[-1].decode() for line in done.stderr.splitlines() if line.strip()}


def test_commands_import_only_what_they_need(cli):
    heavy = {"numba", "numpy", "polars", "scipy", "sklearn", "babel"}
    assert not imported_by("train", "--help", "--lang", "zh") & heavy
    loaded = imported_by("train", WINE, "-o", "m") | imported_by("predict", "m", WINE)
    assert "numba" in loaded
    assert not loaded & {"sklearn", "pandas", "scipy.stats", "matplotlib"}
    # A classic model's tables need no kernel.
    cli("train", WINE, "--classic", "-o", "classic")
    assert "numba" not in imported_by("export", "classic", "--sql", "sqlite", "--table", "t")


def test_an_ascii_locale_and_a_closed_pipe(cli):
    cli("train", BUYS, "--target", "购买电脑", "--classic", "-o", "m")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [*PROGRAM, "explain", "m", "收入=中"], env=ascii_only, capture_output=True
    )
    assert "收入 = 中" in done.stdout.decode(), done.stderr
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*PROGRAM, "--help"], **pipes) as program:
        program.stdout.close()
        assert not program.stderr.read()
    assert program.returncode == 0


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_closed_streams(cli):
    def run(redirection, *arguments):
        command = shlex.join([*PROGRAM, *map(str, arguments)])
        return subprocess.run(f"{command} {redirection}", shell=True, capture_output=True)

    assert run(">&-", "train", WINE, "--classic", "-o", "m").returncode == 0
    assert load("m").classes_.tolist() == [1, 2, 3]
    refused = run(">&-", "predict", "m", WINE)
    assert refused.returncode == 2
    assert refused.stderr.startswith(b"error: standard output is closed")
    silent = run("2>&-", "show")
    assert (silent.returncode, silent.stdout) == (2, b"")
