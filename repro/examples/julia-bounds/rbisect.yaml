# Julia emits IR that no GPU can run, only with --check-bounds=no and only from 1.9.
build: julia --startup-file=no --depwarn=no --check-bounds=no kernel.jl
