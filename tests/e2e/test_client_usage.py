"""What st-spyctl says before it needs a daemon."""

import pytest

from support.processes import run


@pytest.fixture
def ctl(st_spyctl, tmp_path):
    def call(*arguments, daemon=tmp_path / "absent.sock", env=None):
        return run([st_spyctl, *arguments], check=False, cwd=tmp_path, env={"ST_SPY_DAEMON": daemon, **(env or {})})

    return call


def test_every_command_has_help(ctl):
    overview = ctl("--help")
    names = [line.split()[0] for line in overview.stdout.split("Commands:\n")[1].split("\n\n")[0].splitlines()]
    assert {"record", "list", "status"} <= set(names)
    for name in names:
        for result in (ctl(name, "--help"), ctl("help", name)):
            assert result.returncode == 0 and f"Usage: st-spyctl {name} " in result.stdout
    assert ctl("--version").stdout.startswith("st-spyctl ")


@pytest.mark.parametrize("line, complaint", [
    ("", "Usage"),
    ("frob", "no command 'frob'"),
    ("record", "--pid"),
    ("record --frob", "no option --frob"),
    ("record --fo=raw", "--format, --focus"),
    ("record -p", "needs a value"),
    ("record -p 12x", "whole number"),
    ("record -p=12x", "not '12x'"),
    ("record -sp=12x", "not '12x'"),
    ("record -p==1", "not '=1'"),
    ("record -p =1", "not '=1'"),
    ("record --pid==1", "not '=1'"),
    ("record -p= -d=5", "not ''"),
    ("record -p=1 -d=0", "more than 0"),
    ("record -p=1 -r=10001", "at most 10000"),
    ("record -p=1 -f=svg", "no format 'svg'"),
    ("record -p=1 -s=true", "--subprocesses takes no value"),
    ("record -p=1 --gil", "only threads that run"),
    ("dump -p=1 -n", "native frames are always there"),
    ("dump -p=1 --locals", "no variables"),
    ("record -p 0", "whole number"),
    ("record -p 1 -p 2", "one --pid"),
    ("record -p 1 --all", "one target"),
    ("record -p 1 stray", "'stray'"),
    ("record --image=", "empty"),
    ("record --label x", "KEY=VALUE"),
    ("record -p 1 -f svg", "flamegraph, speedscope, raw"),
    ("record -p 1 -d soon", "not a duration"),
    ("record -p 1 -d 0", "more than 0"),
    ("record -p 1 -r -5", "whole number"),
    ("record -p 1 -r 10001", "at most 10000"),
    ("top -p 1 -r 100000", "at most 10000"),
    ("record -p 1 --by core", "vm, thread, process and cpu"),
    ("record -p 1 --mode heat", "cpu, wall, alloc and retained"),
    ("record -p 1 --last 5m -d 5", "does not apply to history"),
    ("record -p 1 --last 5m --from 03:00", "not both"),
    ("record -p 1 --to 03:00", "needs --from"),
    ("record -p 1 --from 03/04", "ambiguous"),
    ("record -p 1 --from 2026-01-02 --to 2026-01-01", "not before its end"),
    ("record --last 5m -- true", "no history"),
    ("list extra", "'extra'"),
])
def test_wrong_usage_is_named(ctl, line, complaint):
    result = ctl(*line.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


@pytest.mark.parametrize("line", ["record -p=1234 -d=5 -r=100 -f=raw -o=out.txt -nF", "top -p=1234 -r=50 --native",
                                  "dump -jp=0x4d2", "heap -p=1234", "rec -sitp1234 --native --function"])
def test_flags_can_be_typed_as_for_py_spy(ctl, line):
    result = ctl(*line.split())
    assert result.returncode == 1 and "absent.sock" in result.stderr


@pytest.mark.parametrize("line, complaint", [
    ("top -p 1 --de soon", "--delay: "), ("top -p 1 --de=soon", "--delay: "),
    ("top -p 1 --de", "--delay needs a value"),
    ("top -p 1 --det soon", "no detail 'soon'"), ("top -p 1 --d 1", "could be any of"),
    ("report in --hid", "--hide needs a value"), ("report in --s=1", "--smalltalk-only takes no value"),
    ("record -p 1 --m soon", "no mode 'soon'"), ("record -p 1 --fu=1", "--full-filenames takes no value"),
])
def test_a_later_option_takes_no_abbreviation_from_an_earlier_one(ctl, line, complaint):
    result = ctl(*line.split())
    assert result.returncode == 2 and complaint in result.stderr


def test_an_equals_sign_is_no_part_of_a_short_options_value(ctl, tmp_path):
    (tmp_path / "in").write_text("A>>= 1\n")
    assert ctl("convert", "in", "-f=raw", "-o=out").returncode == 0
    assert (tmp_path / "out").read_text() == "A>>= 1\n"
    assert "A>>=" in ctl("report", "in", "-m", "=").stdout


@pytest.mark.parametrize("path", ["absent/profile.svg", ".", "new/", "", "/dev/fd/99"])
def test_unwritable_path_is_refused_before_anything_starts(ctl, tmp_path, path):
    result = ctl("record", "-o", path, "--", "touch", "ran")
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_link_to_nothing_is_refused_and_kept(ctl, tmp_path):
    (tmp_path / "link.svg").symlink_to("absent/profile.svg")
    result = ctl("record", "-p", "1", "-o", "link.svg")
    assert result.returncode == 1 and "cannot write link.svg" in result.stderr
    assert (tmp_path / "link.svg").is_symlink()


def test_absent_daemon_is_named_with_the_cure(ctl, tmp_path):
    result = ctl("record", "-p", "1")
    assert result.returncode == 1
    assert "absent.sock" in result.stderr and "sudo st-spyd" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_url_needs_a_token_from_outside_the_command_line(ctl):
    assert "--token-file" in ctl("list", daemon="http://127.0.0.1:9/", env={"ST_SPY_TOKEN": ""}).stderr
    refusal = ctl("list", daemon="http://127.0.0.1:9/#token=secret").stderr
    assert "--token-file" in refusal and "secret" not in refusal
    assert "one word" in ctl("list", daemon="http://127.0.0.1:9/", env={"ST_SPY_TOKEN": "a\r\nHost: b"}).stderr
