# This compiles everywhere, but gfx90a gets a compare-and-swap loop where gfx1100 gets a hardware atomic add.
# Only LLVM 15 treats the two differently. `rbisect verify . --patch agent-scope.patch` confirms a workaround.
build: llc -O2 -mcpu=gfx90a kernel.ll
toolchain: clang-15
archs: [gfx90a, gfx1100]
bad-asm: cmpswap
bad-ir: = cmpxchg
