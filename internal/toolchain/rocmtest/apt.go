package rocmtest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/rbisect/rbisect/internal/testutil"
)

// CreatePackages returns the release's files by AMD's Debian package, with paths relative to the ROCm root. No package
// has amdgcn or bin/amdclang++, which are symbolic links that the install scripts create.
func (r Release) CreatePackages(tb testing.TB) map[string]Files {
	tb.Helper()
	devTools := r.linkLLVMTools("llvm-reduce", "llvm-extract", "llvm-dis")
	return map[string]Files{
		"rocm-core":        {".info/version": r.Version + "-43\n"},
		"rocm-llvm":        r.createCompilerFiles(tb).MergeFiles(r.linkLLVMTools("llc")),
		"rocm-llvm-dev":    devTools.MergeFiles(Files{"lib/llvm/lib/libLLVMCore.a": ""}),
		"rocm-device-libs": readDeviceLibs(tb).AddPrefix(r.resourceDir() + "lib/"),
		"hipcc":            createHipccFiles(tb),
		"hip-dev":          r.createHIPHeaders(tb),
		"hip-runtime-amd":  createHIPRuntime(tb),
		"hsa-rocr":         {"lib/libhsa-runtime64.so.1": Link + findSystemPath(tb, "/usr/lib/*/libhsa-runtime64.so.1")},
		"hsa-rocr-dev":     readSystemTree(tb, "/usr/include/hsa").AddPrefix("include/hsa/"),
		"comgr":            {"lib/libamd_comgr.so": Link + findSystemPath(tb, "/usr/lib/*/libamd_comgr.so.*")},
		"rocblas":          {"lib/librocblas.so": ""},
	}
}

// A Key is an OpenPGP key that signs apt repositories.
type Key struct{ entity *openpgp.Entity }

// NewKey returns a signing key, and its serialized public key.
func NewKey(tb testing.TB) (key Key, publicKey string) {
	tb.Helper()
	entity, err := openpgp.NewEntity("Test", "", "test@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	testutil.Must(tb, err)
	var file bytes.Buffer
	testutil.Must(tb, entity.Serialize(&file))
	return Key{entity}, file.String()
}

// NewAptRepository returns one release's directory on AMD's server, with the suite jammy. Each package appears twice,
// as rocm-llvm and as rocm-llvm7.2.0. A name such as "proprietary/hipcc" puts a package in the second component.
func NewAptRepository(tb testing.TB, key Key, version string, packages map[string]Files) Files {
	tb.Helper()
	files, indexes := Files{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		deb, component := packages[name].AddPrefix("./opt/rocm-"+version+"/").CreateDeb(tb), "main"
		if componentName, packageName, found := strings.Cut(name, "/"); found {
			component, name = componentName, packageName
		}
		for _, name := range []string{name, name + version} {
			file := fmt.Sprintf("pool/%s/%c/%s/%[3]s_%s-43~22.04_amd64.deb", component, name[0], name, version)
			files[file] = deb
			indexes[component] += fmt.Sprintf("Package: %s\nArchitecture: amd64\nFilename: %s\nSize: %d\nSHA256: %x\n"+
				"Description: a package\n with a second line\n\n", name, file, len(deb), sha256.Sum256([]byte(deb)))
		}
	}
	dist := Files{}
	for _, component := range []string{"main", "proprietary"} {
		dist[component+"/binary-amd64/Packages"] = indexes[component]
		dist[component+"/binary-amd64/Packages.gz"] = compressGzip(tb, indexes[component])
	}
	var release strings.Builder
	release.WriteString("Suite: jammy\nVersion: " + version + "\n")
	release.WriteString("Architectures: amd64\nComponents: main proprietary\nSHA256:\n")
	for _, name := range slices.Sorted(maps.Keys(dist)) {
		fmt.Fprintf(&release, " %x %d %s\n", sha256.Sum256([]byte(dist[name])), len(dist[name]), name)
	}
	return files.MergeFiles(dist.MergeFiles(key.signRelease(tb, release.String())).AddPrefix("dists/jammy/"))
}

// signRelease returns the Release file with its inline and detached signatures.
func (k Key) signRelease(tb testing.TB, release string) Files {
	tb.Helper()
	var inlineSignature, detachedSignature bytes.Buffer
	signer, err := clearsign.Encode(&inlineSignature, k.entity.PrivateKey, nil)
	testutil.Must(tb, err)
	_, err = signer.Write([]byte(release))
	testutil.Must(tb, errors.Join(err, signer.Close()))
	testutil.Must(tb, openpgp.ArmoredDetachSign(&detachedSignature, k.entity, strings.NewReader(release), nil))
	return Files{"Release": release, "InRelease": inlineSignature.String(), "Release.gpg": detachedSignature.String()}
}
