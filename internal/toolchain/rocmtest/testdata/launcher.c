// Runs a program in its own directory. With a TARGET, it takes the place of a symbolic link, as in TheRock's wheels.
// With an empty one it is AMD's amdllvm, which runs clang++ when it is called as amdclang++.
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  char self[PATH_MAX] = "", path[2 * PATH_MAX];
  const char *name = TARGET;
  if (argc < 1 || readlink("/proc/self/exe", self, sizeof self - 1) < 0)
    return 1;
  if (!*name) {
    name = basename(argv[0]);
    if (strncmp(name, "amd", 3) != 0) {
      fprintf(stderr, "%s: the name does not start with amd\n", name);
      return 1;
    }
    name += 3;
    argv[0] = path;
  }
  snprintf(path, sizeof path, "%s/%s", dirname(self), name);
  execv(path, argv);
  perror(path);
  return 1;
}
