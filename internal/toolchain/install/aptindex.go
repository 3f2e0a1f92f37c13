package install

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strconv"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/packed"
)

// AMD's signing key is downloaded from the same server as the packages, so it must match a known fingerprint.
const (
	amdKeyURL         = "https://repo.radeon.com/rocm/rocm.gpg.key"
	amdKeyFingerprint = "CA8BB4727A47B4D09B4EE8969386B48A1A693C5C"
)

// suites are tried in this order. Packages built for an older Ubuntu also run on a newer system.
var suites = []string{"jammy", "noble", "focal", "ubuntu", "xenial"}

func (a aptRelease) fetchKeys(ctx context.Context) (openpgp.EntityList, error) {
	keyLocation := cmp.Or(a.in.AptKey, amdKeyURL)
	text, err := readURL(ctx, convertToURL(keyLocation))
	if err != nil {
		return nil, hint.WrapError(fmt.Errorf("the repository's key: %s", err.Error()),
			"give --apt-key the key's file or URL")
	}
	keys, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(text))
	if err != nil {
		keys, err = openpgp.ReadKeyRing(bytes.NewReader(text))
	}
	if a.in.AptKey == "" {
		keys = slices.DeleteFunc(keys, func(key *openpgp.Entity) bool {
			return fmt.Sprintf("%X", key.PrimaryKey.Fingerprint) != amdKeyFingerprint
		})
	}
	if err != nil || len(keys) == 0 {
		return nil, hint.New(redactURL(keyLocation)+" is not the key that was expected",
			"if AMD has a new key, check it and name it with --apt-key")
	}
	return keys, nil
}

// fetchIndex returns the packages of the first suite that exists, by name.
func (a aptRelease) fetchIndex(ctx context.Context) (map[string]debPackage, error) {
	for _, suite := range suites {
		dist := a.baseURL + "/dists/" + suite
		var failure error
		// AMD's InRelease has been stale while the other files were current, so either signature is accepted.
		for _, fetchRelease := range []func(context.Context, string) ([]byte, error){
			a.fetchInRelease, a.fetchDetachedRelease,
		} {
			var found map[string]debPackage
			release, err := fetchRelease(ctx, dist)
			if err == nil {
				found, err = fetchPackageLists(ctx, dist, release)
			}
			if err == nil {
				return found, nil
			} else if !errors.Is(err, ErrNotFound) {
				failure = cmp.Or(failure, err)
			}
		}
		if failure != nil {
			return nil, failure
		}
	}
	return nil, fmt.Errorf("%s has no index of packages: %w", a, ErrNotFound)
}

// fetchInRelease returns the text of the InRelease file in dist, and verifies its signature.
func (a aptRelease) fetchInRelease(ctx context.Context, dist string) ([]byte, error) {
	text, err := readURL(ctx, dist+"/InRelease")
	block, _ := clearsign.Decode(text)
	if err != nil || block == nil {
		return nil, cmp.Or(err, ErrNotFound)
	}
	return block.Plaintext, a.verifySignature(ctx, dist, func(keys openpgp.EntityList) (*openpgp.Entity, error) {
		return block.VerifySignature(keys, nil)
	})
}

// fetchDetachedRelease returns the Release file in dist, and verifies it against Release.gpg.
func (a aptRelease) fetchDetachedRelease(ctx context.Context, dist string) ([]byte, error) {
	text, err := readURL(ctx, dist+"/Release")
	if err != nil {
		return nil, err
	}
	signature, err := readURL(ctx, dist+"/Release.gpg")
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	checkSignature := openpgp.CheckDetachedSignature
	if bytes.Contains(signature, []byte("-----BEGIN PGP")) {
		checkSignature = openpgp.CheckArmoredDetachedSignature
	}
	return text, a.verifySignature(ctx, dist, func(keys openpgp.EntityList) (*openpgp.Entity, error) {
		return checkSignature(keys, bytes.NewReader(text), bytes.NewReader(signature), nil)
	})
}

func (a aptRelease) verifySignature(
	ctx context.Context, dist string, checkSignature func(openpgp.EntityList) (*openpgp.Entity, error),
) error {
	keys, err := a.fetchKeys(ctx)
	if err != nil {
		return err
	}
	if _, err := checkSignature(keys); err != nil {
		return hint.WrapError(fmt.Errorf("the signature of %s is not valid: %w", redactURL(dist), err),
			"nothing was installed; a mirror with its own key needs --apt-key")
	}
	return nil
}

// A signedFile is a file that a Release file lists, with its SHA-256.
type signedFile struct{ name, checksum string }

var indexEntry = regexp.MustCompile(`(?m)^ +([0-9a-f]{64}) +\d+ +((\S*)/binary-amd64/Packages(?:\.gz|\.xz)?)\s*$`)

// fetchPackageLists merges the Packages files of a suite's components. AMD's are main and proprietary.
func fetchPackageLists(ctx context.Context, dist string, release []byte) (map[string]debPackage, error) {
	components := map[string][]signedFile{}
	// A compressed file is listed after the uncompressed one, and is tried first.
	for _, entry := range slices.Backward(indexEntry.FindAllStringSubmatch(string(release), -1)) {
		components[entry[3]] = append(components[entry[3]], signedFile{entry[2], entry[1]})
	}
	found := map[string]debPackage{}
	for _, component := range slices.Sorted(maps.Keys(components)) {
		index, err := readSignedFile(ctx, dist, components[component])
		if err == nil {
			err = addPackages(found, index)
		}
		// A mirror may copy only some components.
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	if len(found) == 0 {
		return nil, ErrNotFound
	}
	return found, nil
}

// readSignedFile returns the first of variants whose content matches its signed hash.
func readSignedFile(ctx context.Context, dist string, variants []signedFile) ([]byte, error) {
	failure := ErrNotFound
	for _, variant := range variants {
		content, err := readURL(ctx, dist+"/"+variant.name)
		switch {
		case errors.Is(err, ErrNotFound):
		case err != nil:
			return nil, err
		case fmt.Sprintf("%x", sha256.Sum256(content)) == variant.checksum:
			return content, nil
		default:
			failure = hint.New(redactURL(dist)+"/"+variant.name+" is not the index that was signed",
				"nothing was installed; a mirror may be partly updated")
		}
	}
	return nil, failure
}

var versionSuffix = regexp.MustCompile(`\d+\.\d+\.\d+$`)

// addPackages parses index, a Packages file that may be compressed, into found.
func addPackages(found map[string]debPackage, index []byte) error {
	indexReader, err := packed.DecompressStream(bufio.NewReader(bytes.NewReader(index)))
	// A package's stanza has the syntax of a MIME header. rocm-llvm6.4.1 contains the same files as rocm-llvm.
	for reader := textproto.NewReader(bufio.NewReader(indexReader)); err == nil; {
		var stanza textproto.MIMEHeader
		stanza, err = reader.ReadMIMEHeader()
		size, _ := strconv.ParseInt(stanza.Get("Size"), 10, 64)
		name := versionSuffix.ReplaceAllString(stanza.Get("Package"), "")
		if stanza.Get("SHA256") != "" {
			found[name] = debPackage{name, stanza.Get("Filename"), stanza.Get("SHA256"), size}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("the repository's list of packages: %w", err)
}
