poke() = unsafe_store!(Ptr{Int}(8), 1)
poke()
