ccall(:abort, Cvoid, ())
