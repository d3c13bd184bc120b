"""Vector types and short-row arithmetic, written in LLVM's own instructions."""
