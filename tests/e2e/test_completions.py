"""The completion scripts, in the shells themselves, against what --help lists."""

import os
import pty
import re
import select
import shlex
import shutil

import pytest

from support.processes import PATIENCE, run

BASH = """source ./script; read -ra COMP_WORDS <<<"$1"; [[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _st_spyctl; printf '%s\\n' "${COMPREPLY[@]}" """

# zsh completes only in its line editor. This prints what the completion system offers there.
ZSH = """PS1=; fpath=($PWD $fpath); autoload -U compinit; compinit -u -D
compadd() {
    [[ ${@[1,(i)(-|--)]} != *-(O|A|D)\\ * ]] || { builtin compadd "$@"; return; }
    local -a found; builtin compadd -O found "$@"; print -l -- $found >>offered; builtin compadd "$@"
}
offer() { zle complete-word; print FINI''SHED; BUFFER=; }
unsetopt auto_list; zle -N offer; bindkey '^I' offer; print FINI''SHED
"""


@pytest.fixture(params=["bash", "zsh", "fish"])
def complete(request, st_spyctl, tmp_path, spawn, cleanup):
    shell = request.param
    if not shutil.which(shell):
        pytest.skip(f"NO {shell}: run scripts/setup test")
    script = tmp_path / ("_st-spyctl" if shell == "zsh" else "script")
    script.write_text(run([st_spyctl, "completions", shell]).stdout)
    (tmp_path / "token.txt").touch()
    env = {"HOME": tmp_path, "ZDOTDIR": tmp_path, "PATH": f"{st_spyctl.parent}:{os.environ['PATH']}", "TERM": "dumb"}

    def lines(command):
        result = run(command, cwd=tmp_path, env=env)
        assert not result.stderr
        return {line.split("\t")[0] for line in result.stdout.splitlines() if line}

    if shell == "bash":
        return lambda line: lines(["bash", "-c", BASH, "-", f"st-spyctl {line}"])
    if shell == "fish":
        return lambda line: lines(["fish", "-N", "-c",
                                   f"source script; complete -C {shlex.quote('st-spyctl ' + line)}"])

    (tmp_path / ".zshrc").write_text(ZSH)
    terminal, inner = pty.openpty()
    for descriptor in (terminal, inner):
        cleanup.callback(os.close, descriptor)
    spawn(["zsh", "-d", "-i"], cwd=tmp_path, env=env, stdin=inner, stdout=inner,
          stderr=inner)

    def finish(text=b""):
        while b"FINISHED" not in text:
            assert select.select([terminal], [], [], PATIENCE)[0], text
            text += os.read(terminal, 4096)
        assert not re.search(rb"_\w+:\w*:?\d+:", text), text

    def in_zsh(line):
        (tmp_path / "offered").write_text("")
        os.write(terminal, f"st-spyctl {line}\t".encode())
        finish()
        return set((tmp_path / "offered").read_text().split())

    finish()
    return in_zsh


def listed(text, heading):
    return set(re.findall(r"^  (\S+)", text.split(f"{heading}:\n")[1].split("\n\n")[0], re.MULTILINE))


def test_every_command_and_option_of_the_help_is_offered(complete, st_spyctl):
    commands = listed(run([st_spyctl, "--help"]).stdout, "Commands")
    assert complete("") - {"--"} >= commands >= {"record", "completions"}
    for command in commands:
        usage = run([st_spyctl, command, "--help"]).stdout
        options = set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", usage, re.MULTILINE))
        assert complete(f"{command} --") == options, command


def test_values_are_offered(complete, st_spyctl):
    formats = listed(run([st_spyctl, "record", "--help"]).stdout, "Formats")
    assert complete("record -f ") == formats >= {"raw", "pprof"}
    assert complete("--daemon socket record --all --format spe") == {"speedscope"}
    assert complete("record --mode ") == {"cpu", "wall", "alloc", "retained"}
    assert "class" in complete("record --detail ") - complete("top --detail ")
    assert complete("view --viewer ") == {"speedscope", "firefox"}
    assert complete("diff --sample-type alloc_") == {"alloc_space", "alloc_objects"}
    assert complete("status --token-file tok") == {"token.txt"}
    assert complete("completions f") == {"fish"}
    assert complete("record --rate ") == set()


def test_an_unknown_shell_is_wrong_usage(st_spyctl):
    for arguments in ([], ["csh"], ["bash", "zsh"]):
        result = run([st_spyctl, "completions", *arguments], check=False)
        assert (result.returncode, result.stdout) == (2, "") and "bash, zsh or fish" in result.stderr
