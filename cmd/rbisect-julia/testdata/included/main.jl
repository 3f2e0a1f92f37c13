include("inner.jl")
