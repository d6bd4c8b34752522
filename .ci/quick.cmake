# The parts of llama.cpp that do none of a model's arithmetic. quick.toml includes this.
cmake_language(DEFER CALL target_compile_options llama-common PRIVATE -O0)
cmake_language(DEFER CALL target_compile_options llama PRIVATE -O1)
cmake_language(DEFER CALL target_compile_options mtmd PRIVATE -O1)
