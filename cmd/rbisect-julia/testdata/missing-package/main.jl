using AMDGPU
