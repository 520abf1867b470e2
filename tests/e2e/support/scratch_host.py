"""This machine, seen through namespaces of its own: what is installed or served there never reaches the real one."""

from pathlib import Path

from support.processes import Process, run
from support.users import require_root

# An empty /run also keeps a package's scripts from finding the real systemd.
_SET_UP = """set -e
mount -t tmpfs scratch "$1"
for folder in usr etc var; do
    mkdir "$1/$folder" "$1/$folder.work"
    mount -t overlay scratch -o "lowerdir=/$folder,upperdir=$1/$folder,workdir=$1/$folder.work" "/$folder"
done
mount -t tmpfs -o mode=755 scratch /run
ip link set lo up
echo ready
exec sleep infinity
"""


class ScratchHost:
    def __init__(self, folder):
        require_root()
        self._holder = Process(["unshare", "--mount", "--propagation=private", "--net",
                                "sh", "-c", _SET_UP, "-", folder],
                               cwd="/").wait_for("ready")
        self.prefix = ["nsenter", "--target", self._holder.pid, "--mount", "--net"]

    def run(self, *command, **options):
        return run([*self.prefix, *command], **options)

    def path(self, path):
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def hide(self, *folders):
        for folder in folders:
            if self.path(folder).exists():
                self.run("mount", "-t", "tmpfs", "hidden", folder)

    def close(self):
        self._holder.close()
