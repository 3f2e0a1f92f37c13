package install

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/rbisect/rbisect/internal/base/packed"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// llvmDevPackage contains llvm-reduce and llvm-extract. Its other files are LLVM's headers and libraries, which occupy
// several gigabytes.
const llvmDevPackage = "rocm-llvm-dev"

// requiredPackages are the packages for compiling and linking HIP. A release has only a subset, which always includes
// the compiler: one of the first two.
var requiredPackages = []string{
	"rocm-llvm", "llvm-amdgpu", "rocm-llvm-core", llvmDevPackage, "rocm-core", "rocm-cmake", "rocm-device-libs",
	"hipcc", "hip-dev", "hip-base", "hip-runtime-amd", "hip-rocclr",
	"comgr", "hsa-rocr", "hsa-rocr-dev", "rocprofiler-register",
}

// An aptRelease is one ROCm in AMD's apt repository, where each release is a separate repository.
type aptRelease struct {
	in      *Installer
	baseURL string
}

type debPackage struct {
	name, file, checksum string
	size                 int64
}

func (a aptRelease) String() string { return redactURL(a.baseURL) }

func (a aptRelease) Size(ctx context.Context) (size int64, err error) {
	debs, err := a.listPackages(ctx)
	for _, d := range debs {
		size += d.size
	}
	return size, err
}

// listPackages returns the subset of requiredPackages that the release has.
func (a aptRelease) listPackages(ctx context.Context) ([]debPackage, error) {
	found, err := a.fetchIndex(ctx)
	if err != nil {
		return nil, err
	}
	hasCompiler := found[requiredPackages[0]].file != "" || found[requiredPackages[1]].file != ""
	if !hasCompiler {
		return nil, fmt.Errorf("%s has no compiler: %w", a, ErrNotFound)
	}
	var debs []debPackage
	for _, name := range requiredPackages {
		if d, ok := found[name]; ok {
			debs = append(debs, d)
		}
	}
	return debs, nil
}

var optPathPattern = regexp.MustCompile(`^opt/rocm[^/]*/(.*)`)

// mapDestination maps the archive member name to a path relative to the toolchain's root, or to "" to skip it.
func (d debPackage) mapDestination(name string) string {
	match := optPathPattern.FindStringSubmatch(name)
	if match == nil || strings.HasPrefix(match[1], "share/doc/") || strings.HasPrefix(match[1], "share/html/") {
		return ""
	} else if d.name == llvmDevPackage && !strings.Contains(match[1], "llvm/bin/") {
		return ""
	}
	return match[1]
}

func (a aptRelease) unpackToolchain(ctx context.Context, stagingDir string) (string, toolchain.Record, error) {
	debs, err := a.listPackages(ctx)
	if err != nil {
		return "", toolchain.Record{}, err
	}
	remainingBytes := a.in.MaxBytes
	for _, d := range debs {
		if err := a.in.downloadFile(ctx, a.baseURL+"/"+d.file, d.checksum, func(archive io.Reader) error {
			data, err := openDataMember(archive)
			if err != nil {
				return fmt.Errorf("%s: %w", d.file, err)
			}
			return a.in.extractTar(ctx, data, stagingDir, &remainingBytes, d.mapDestination)
		}); err != nil {
			return "", toolchain.Record{}, err
		}
	}
	return stagingDir, toolchain.Record{}, addLinks(stagingDir)
}

// addLinks creates the symbolic links that the packages' install scripts would create in dir. It keeps existing links.
func addLinks(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	for link, pattern := range map[string]string{"llvm": "lib/llvm", "amdgcn": "lib/llvm/lib/clang/*/lib/amdgcn"} {
		if targets, _ := fs.Glob(root.FS(), pattern); len(targets) > 0 {
			_ = root.Symlink(targets[0], link)
		}
	}
	_ = root.Mkdir("bin", 0o755)
	for _, name := range []string{"amdclang", "amdclang++", "amdclang-cl", "amdclang-cpp", "amdflang", "amdlld"} {
		if _, err := root.Lstat(path.Join("llvm/bin", name)); err == nil {
			_ = root.Symlink(path.Join("../llvm/bin", name), path.Join("bin", name))
		}
	}
	return root.Close()
}

// openDataMember returns the data.tar member of a Debian package. A package is an ar archive, in which each member
// follows a 60-byte header.
func openDataMember(archive io.Reader) (io.Reader, error) {
	reader := bufio.NewReader(archive)
	if !packed.HasMagic(reader, 0, "!<arch>\n") {
		return nil, errors.New("the file is not a Debian package")
	}
	header := make([]byte, 60)
	for skipBytes := 8; ; {
		_, skipErr := reader.Discard(skipBytes)
		if _, err := io.ReadFull(reader, header); skipErr != nil || err != nil {
			return nil, errors.New("the package has no files")
		}
		size, _ := strconv.Atoi(strings.TrimSpace(string(header[48:58])))
		if bytes.HasPrefix(header, []byte("data.tar")) {
			return io.LimitReader(reader, int64(size)), nil
		}
		skipBytes = size + size%2
	}
}
