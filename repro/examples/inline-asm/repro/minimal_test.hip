// Builds at -O2. At -O0 it fails with two different inline-asm errors.
#include <hip/hip_runtime.h>

#include "tile/core.hpp"

__global__ void stage(float* out, int offset)
{
    tile::set_shared_base(offset);
    tile::load_fence(1);
    out[threadIdx.x] = tile::block_size;
}

int main() { stage<<<1, tile::block_size>>>(nullptr, 256); }
