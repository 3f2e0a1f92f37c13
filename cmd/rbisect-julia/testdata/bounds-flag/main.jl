using InteractiveUtils

width(::Type{T}) where {T} = Base.datatype_alignment(T)
@noinline put!(cell, ::Val{N}) where {N} = unsafe_store!(cell, N)
kernel!(cell::Ptr{T}) where {T} = (put!(cell, Val(width(T))); nothing)

# Without bounds checks, Julia 1.9 no longer folds width, and builds the Val at run time.
code = sprint(code_llvm, kernel!, Tuple{Ptr{Int32}})
occursin("jl_f_apply_type", code) && error("invalid kernel IR: call to jl_f_apply_type")
