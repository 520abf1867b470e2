"""What the benchmarks share: a daemon of their own, the real VMs, and generated programs."""
