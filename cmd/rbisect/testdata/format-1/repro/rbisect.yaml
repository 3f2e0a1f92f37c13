version: 1
build: clang -O0 -c stage.c
toolchain: clang-19
axes: [opt, pass, style]
timeout: 2m
choices:
  style:
    lazy: {env: {STYLE: lazy}}
    eager: {flags: [-DEAGER]}
