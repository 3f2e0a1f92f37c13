#pragma once

namespace tile {

// Waits until at most `pending` loads are in flight.
// "n" wants a constant, and `pending` is one only once the optimizer has propagated it.
__device__ inline void load_fence(int pending)
{
    asm volatile("s_waitcnt vmcnt(%0)" : : "n"(pending) : "memory");
}

} // namespace tile
