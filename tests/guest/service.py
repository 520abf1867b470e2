"""st-spyd in a guest, installed from its package and run by systemd."""

import json

from support.folded import Folded


class Service:
    def __init__(self, guest):
        self.guest = guest

    def install(self):
        self.guest.run("apt-get install --yes --no-install-recommends /opt/st-spy.deb")
        return self.wait_until_ready()

    def property(self, name):
        return self.guest.run(f"systemctl show --value --property={name} st-spyd").stdout.strip()

    def log(self):
        """Since it was last started."""
        return self.guest.run(f"journalctl --sync; journalctl --output=cat _PID={self.property('ExecMainPID')}").stdout

    def _wait_for_start_or_end(self):
        self.guest.wait_for("! systemctl --quiet is-active st-spyd || "
                            "{ test -S /run/st-spy/st-spy.sock && st-spyctl status; }")

    def wait_until_ready(self):
        self._wait_for_start_or_end()
        assert self.property("ActiveState") == "active", self.log()
        return self

    def _restart(self, settings, unit):
        self.guest.run(f"""
            echo '{settings}' >/etc/st-spy/st-spyd.conf
            mkdir -p /etc/systemd/system/st-spyd.service.d
            printf '[Service]\\n%s\\n' '{unit}' >/etc/systemd/system/st-spyd.service.d/test.conf
            systemctl daemon-reload
            systemctl reset-failed st-spyd
            systemctl restart st-spyd""")

    def restart(self, settings="", unit=""):
        """With these lines as its config file, and these added to its unit."""
        self._restart(settings, unit)
        return self.wait_until_ready()

    def refusal(self, settings="", unit=""):
        """The log of a start that must fail."""
        self._restart(settings, f"Restart=no\n{unit}")
        self._wait_for_start_or_end()
        assert self.property("ExecMainStatus") == "1", self.log()
        return self.log()

    def ask(self, arguments, user="root", check=True):
        return self.guest.run(f"setpriv --reuid={user} --regid={user} --clear-groups st-spyctl {arguments}", check)

    def json(self, arguments, user="root"):
        return json.loads(self.ask(f"{arguments} --json", user).stdout)

    def record(self, pid, seconds=2, options="", user="root"):
        return Folded(self.ask(f"record --pid {pid} --rate 199 --duration {seconds} {options} --hideprogress "
                               "--format raw --output -", user).stdout)

    def has_capability(self, number):
        status = self.guest.run(f"grep CapPrm /proc/{self.property('MainPID')}/status").stdout
        return bool(int(status.split()[1], 16) >> number & 1)
