#pragma once

namespace tile {

constexpr int block_size = 256;

} // namespace tile
