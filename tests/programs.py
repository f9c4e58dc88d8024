"""Runs the project's programs."""

import shutil
import subprocess
import sysconfig


def find(name):
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name) or name


def run(name, *arguments, **options):
    return subprocess.run([find(name), *map(str, arguments)], capture_output=True, text=True, **options)


def opt(text, *flags):
    result = run("rushlight-opt", *flags, input=text)
    assert result.returncode == 0, result.stderr
    return result.stdout


def opt_error(text):
    result = run("rushlight-opt", input=text)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr
