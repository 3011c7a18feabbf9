"""Search for the smallest change that makes a failing command pass. Start at `repair.find_repair`."""
