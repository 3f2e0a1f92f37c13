#pragma once

#include "tile/config.hpp"
#include "tile/fence.hpp"
#include "tile/m0.hpp"
