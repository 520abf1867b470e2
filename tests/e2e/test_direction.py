"""The build's check that no folder of the daemon uses one above it, or beside it."""

import pytest

from support.paths import ROOT
from support.processes import run


@pytest.mark.parametrize(("folder", "line", "passes"), [
    ("left", '#include "daemon/low/a.h"', True),
    ("left", '#include "daemon/left/deep/a.h"', True),
    ("low", '#include "util/a.h"', True),
    ("low", '#include "daemon/left/a.h"', False),
    ("left", '#include "daemon/right/a.h"', False),
    ("left", '#include "daemon/options.h"', False),
    ("low", '#include "../left/a.h"', False),
    ("low", '#include "daemon/low/../left/a.h"', False),
    ("low", "# include <daemon/left/a.h>", False),
])
def test_an_include_against_the_direction_stops_the_build(tmp_path, folder, line, passes):
    for each in ("low", "left", "right"):
        (tmp_path / each).mkdir()
        (tmp_path / each / "a.h").write_text('#include "cog/types.h"\n' + (line if each == folder else ""))
    result = run([ROOT / "daemon/check-direction", tmp_path, tmp_path / "stamp", tmp_path / "deps", "low",
                  "left right"], check=False)
    assert (result.returncode == 0, (tmp_path / "stamp").exists(), line not in result.stderr) == (passes,) * 3
