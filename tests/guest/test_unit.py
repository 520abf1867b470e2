"""The package's unit under systemd itself, whose hardening must take nothing away from the daemon's users."""

import json

import pytest

import programs
from rig.vms import HEADLESS


def test_installing_starts_the_unit(service):
    assert service.property("UnitFileState") == "enabled"
    assert service.json("status")["uprobes"]


def test_the_daemon_can_write_only_to_its_own_folders(guest, service):
    writable = guest.run(f"""cd /proc/{service.property('MainPID')}/root
        for folder in . etc home/alice run run/st-spy usr var/lib var/lib/st-spy; do
            if test -w $folder; then echo $folder; fi
        done""").stdout
    assert writable.split() == ["run/st-spy", "var/lib/st-spy"]


@pytest.mark.parametrize("family", ["Cog", "Pharo"])
def test_a_users_vm_is_recorded_in_each_mode(service, start, family):
    pid = start(programs.command(family, "busy"))
    programs.check_busy(service.record(pid, user="alice"))
    wall = service.record(pid, options="--mode wall", user="alice")
    assert wall.count("Main>>count") and wall.count("__schedule_[k]"), wall
    assert service.record(pid, options="--mode wall --by process", user="alice").count("Main>>count", "[running]")
    assert service.record(pid, options="--mode alloc", user="alice").count("Main>>allocate")
    assert "Main>>count" in service.ask(f"record --pid {pid} --last 1m --format raw --output -", "alice").stdout
    assert service.json("list", "bob") == []
    assert "warning" not in service.log()


@pytest.mark.parametrize("family", ["Cog", "Pharo"])
def test_a_users_vm_is_dumped_and_its_heap_counted(service, start, family):
    pid = start(programs.command(family, "idle"))
    assert "Main>>main" in service.ask(f"dump --pid {pid}", "alice").stdout
    classes = service.json(f"heap --pid {pid}", "alice")["classes"]
    assert [each["instances"] for each in classes if each["name"] == "Main"] == [1]
    assert service.json(f"heap --pid {pid} --paths Main", "alice")["instances"] == 1


def test_uprobes_are_set(guest, service, start):
    pid = start(programs.command("Cog", "idle"))
    service.ask(f"dump --pid {pid}")
    guest.wait_for(f"grep -qs '^event_type:.uprobe\\|^link_type:.perf' /proc/{service.property('MainPID')}/fdinfo/*")
    assert "uprobe" not in service.log()


@pytest.mark.parametrize("folder, user", [("/usr/local/lib/vm", "root"), ("/home/alice/vm", "alice"),
                                          ("/tmp/vm", "alice"), ("/dev/shm/vm", "alice")])
def test_a_debug_link_is_followed(guest, service, start, folder, user):
    """The daemon has a /tmp and a /dev of its own, and the home folder is closed to others."""
    *_, image = programs.command("Cog", "busy")
    guest.run(f"cp -r /opt/stripped {folder}; cp {image} {folder}; chown -R {user}: {folder}")
    pid = start([f"{folder}/squeak", "-plugins", folder, *HEADLESS, f"{folder}/busy.image"])
    assert service.record(pid, user="alice").count("Main>>main", "Main>>count")
    assert [vm["image"] for vm in service.json("list") if vm["pid"] == pid] == [f"{folder}/busy.image"]


@pytest.mark.parametrize("prefix", [[], ["unshare", "--map-root-user", "--mount"]], ids=["plain", "user-namespace"])
def test_a_vm_on_a_users_fuse_mount_is_recorded(guest, service, start, prefix):
    """Not even root may look into it."""
    _, _, folder, *arguments = programs.command("Cog", "busy")
    guest.run("grep -qw fuse /proc/filesystems || insmod /opt/modules/$(uname -r)/fuse.ko*; chmod 666 /dev/fuse")
    pid = start([*prefix, "sh", "-c", f"""cd $(mktemp -d) && bindfs --no-allow-other -r {folder} $PWD &&
        exec $PWD/squeak -plugins $PWD {' '.join(arguments)}"""])
    assert "Permission denied" in guest.run(f"cat /proc/{pid}/exe >/dev/null", check=False).stderr
    assert service.record(pid, user="alice").count("Main>>main", "Main>>count")


def get(guest, path, token):
    """The status and the body. The guest has no curl."""
    reply = guest.run(f"""exec 3<>/dev/tcp/127.0.0.1/8710
        printf 'GET {path} HTTP/1.0\\r\\nHost: 127.0.0.1:8710\\r\\nAuthorization: Bearer {token}\\r\\n\\r\\n' >&3
        cat <&3""").stdout
    return int(reply.split()[1]), reply.split("\r\n\r\n", 1)[1]


def test_a_token_opens_the_api_and_the_page_is_served(guest, service, start):
    pid = start(programs.STAND_IN)
    service.record(pid, 0.5)
    token = service.ask("open --print-token", "alice").stdout.strip()
    status, body = get(guest, "/api/v1/vms", token)
    assert status == 200 and pid in [vm["pid"] for vm in json.loads(body)]
    assert get(guest, "/api/v1/vms", "wrong")[0] == 401
    assert get(guest, "/", token) == (200, guest.run("cat /usr/share/st-spy/web/index.html").stdout)


@pytest.mark.parametrize("folder", ["/var/lib/st-spy", "/run/st-spy"])
def test_a_deleted_folder_is_made_again(guest, service, start, folder):
    """Around these two, the file system is read-only to the daemon."""
    pid = start(programs.STAND_IN)
    guest.run(f"rm -r {folder}")
    guest.wait_for("test -S /run/st-spy/st-spy.sock -a -f /var/lib/st-spy/history.db", timeout=60)
    assert service.wait_until_ready().ask("open --print-token", "alice").stdout
    service.record(pid)
    assert "StandIn>>spin" in service.ask(f"record --pid {pid} --last 1m --format raw --output -").stdout


def test_the_daemon_comes_back_after_a_kill(guest, service):
    pid = service.property("MainPID")
    guest.run(f"kill -KILL {pid}")
    guest.wait_for(f"! systemctl show --value --property=MainPID st-spyd | grep -qx '0\\|{pid}'")
    service.wait_until_ready()


def test_purging_stops_the_daemon_and_leaves_nothing(guest, service):
    pid = service.property("MainPID")
    guest.run("apt-get purge --yes st-spy")
    assert guest.run(f"ls -d /proc/{pid} /etc/st-spy /var/lib/st-spy /run/st-spy", check=False).stdout == ""
    service.install()
