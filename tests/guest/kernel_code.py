"""Changes a guest's running kernel, with gdb, to put back a fault that Debian's kernels no longer have."""

import contextlib
import re
import signal

from support.processes import PATIENCE, Process, run


class KernelCode:
    def __init__(self, guest):
        self.guest = guest
        self._in_kernel = (f"tbreak *{self.address('schedule')}", "continue")

    def _gdb(self, *commands):
        """It first stops in the kernel, which the page tables of user mode may lack."""
        commands = (f"target remote {self.guest.debugger_socket}", *self._in_kernel, *commands, "detach")
        return ["gdb", "-nx", "-batch", *(word for command in commands for word in ("-ex", command))]

    def _start_and_end(self, symbol):
        lines = self.guest.run(f"grep -m 1 -A 1 ' {symbol}$' /proc/kallsyms").stdout.splitlines()
        return [int(line.split()[0], 16) for line in lines]

    def address(self, symbol):
        return self._start_and_end(symbol)[0]

    def calls(self, caller, callee):
        """The addresses of the instructions."""
        listing = run(self._gdb("disassemble {}, {}".format(*self._start_and_end(caller)))).stdout
        found = re.findall(rf"(0x\w+):\s+call\s+{self.address(callee):#x}", listing)
        assert found, f"{caller} does not call {callee}:\n{listing}"
        return [int(address, 16) for address in found]

    @contextlib.contextmanager
    def written(self, address, data):
        before, after = (self.guest.debugger_socket.with_name(name) for name in ("before", "after"))
        after.write_bytes(data)
        run(self._gdb(f"dump binary memory {before} {address} {address + len(data)}",
                      f"restore {after} binary {address}"))
        original = before.read_bytes()
        try:
            yield
        finally:
            before.write_bytes(original)
            run(self._gdb(f"restore {before} binary {address}"))

    @contextlib.contextmanager
    def evaluating(self, expressions):
        """Whenever the kernel comes to one of these addresses, gdb evaluates its expression and lets it go on."""
        stops = [f"break *{address} if ({expression}), 0" for address, expression in expressions.items()]
        with contextlib.closing(Process(self._gdb(*stops, "echo ready\\n", "continue"))) as gdb:
            try:
                yield gdb.wait_for("ready")
            finally:
                gdb.send_signal(signal.SIGINT)
                gdb.wait(PATIENCE)
            assert "rror" not in gdb.output()
