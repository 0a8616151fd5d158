# Turns the parts of CUDA that no macro can reach into C++. Run with -E -z. Every line keeps its number.

# kernel<<<blocks, threads, 0, stream>>>(arguments)
s/<<<([^;]*)>>>/ % emulator::Launch(\1)/g

# asm("instruction" : "=r"(out) : "r"(in)) becomes PTX("instruction", (out), (in)).
s/\basm( volatile)?\(/PTX(/g
s/(:\s*)+"memory"\)/)/g
s/[:,](\s*):?(\s*)"[=+]?[dfhlnr]"\(/,\1\2(/g

# All threads read one copy of such an argument.
s/__grid_constant__ ([A-Za-z0-9_#<>]+) /\1 \&/g

# One block runs at a time, so its shared memory is static.
s/__shared__ ([^;[]*[ *])(\w+)((\[[^;]*\])?);/static \1\2\3; emulator::declare_shared(\&\2, sizeof \2);/g
