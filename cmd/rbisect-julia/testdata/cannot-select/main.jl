lane() = ccall("llvm.amdgcn.workitem.id.x", llvmcall, Int32, ())
lane()
