# A name is ambiguous with the system's copy of a library but not with the bundled one, so CI passes while users fail.
build: clang++ -std=c++17 -I$LinAlg_DIR -c force.cpp
choices:
  linalg:
    system: {env: {LinAlg_DIR: system}}
    bundled: {env: {LinAlg_DIR: bundled}}
