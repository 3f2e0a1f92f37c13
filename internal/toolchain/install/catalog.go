package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Release is a toolchain that can be fetched by its name.
type Release struct {
	Name, Family, Version string
	Source                Source
}

// A Line is a release line: a series of releases in version order.
type Line string

// These constants are the supported values of Line.
const (
	ROCm    Line = toolchain.ROCm
	Nightly Line = "nightly"
	Clang   Line = toolchain.Clang
	GCC     Line = toolchain.GCC
)

func newRelease(family, version string, source Source) Release {
	return Release{family + "-" + version, family, version, source}
}

// ListReleases lists the releases of line, oldest first. If an index cannot be read, it returns an error together with
// the releases of the other indexes.
func (in *Installer) ListReleases(ctx context.Context, line Line) ([]Release, error) {
	return in.ListSpanReleases(ctx, Span{Line: line})
}

// ListSpanReleases is ListReleases for span.Line. It ignores the errors of indexes that cannot have a release in span.
func (in *Installer) ListSpanReleases(ctx context.Context, span Span) (releases []Release, err error) {
	switch span.Line {
	case Nightly:
		releases, err = in.listTarballs(ctx, parseIndexes(in.NightlyURL, nightlyIndexes), span)
	case Clang, GCC:
		var out []byte
		out, err = in.runConda(ctx, "search", condaSearches[span.Line])
		for _, match := range majorVersion.FindAllStringSubmatch(string(out), -1) {
			releases = append(releases, in.newCondaRelease(span.Line, match[1]))
		}
	case ROCm:
		aptReleases, aptErr := in.listAptReleases(ctx)
		tarballs, tarErr := in.listTarballs(ctx, parseIndexes(in.TarballURL, stableIndexes), span)
		releases, err = slices.Concat(aptReleases, tarballs), errors.Join(aptErr, tarErr)
	}
	slices.SortStableFunc(releases, func(a, b Release) int { return toolchain.CompareVersions(a.Version, b.Version) })
	return slices.CompactFunc(releases, func(a, b Release) bool { return a.Name == b.Name }), err
}

var aptDirectory = regexp.MustCompile(`href="(?:[^"]*/)?(\d+\.\d+(?:\.\d+)?)/?"`)

func (in *Installer) listAptReleases(ctx context.Context) (releases []Release, err error) {
	matches, err := readIndex(ctx, convertToURL(in.AptURL), aptDirectory)
	for _, match := range matches {
		releases = append(releases, in.newAptRelease(match[1]))
	}
	return releases, err
}

// newAptRelease returns the release at the apt repository's conventional URL for version. For example, version 6.2.0
// maps to the directory 6.2.
func (in *Installer) newAptRelease(version string) Release {
	if strings.Count(version, ".") == 1 {
		version += ".0"
	}
	repositoryURL := convertToURL(in.AptURL) + "/" + strings.TrimSuffix(version, ".0")
	return newRelease(toolchain.ROCm, version, aptRelease{in, repositoryURL})
}

var releaseName = regexp.MustCompile(`^(rocm|clang|gcc)-(\d+(?:\.\d+)*(?:(?:a|rc)\d+)?)$`)

// FindRelease returns the release for name, such as rocm-6.4.1, clang-18 or gcc-13.
func (in *Installer) FindRelease(ctx context.Context, name string) (Release, error) {
	const hintText = "rbisect toolchain list --available shows the names; for any other name, give a source with --from"
	match := releaseName.FindStringSubmatch(name)
	switch {
	case match == nil:
		return Release{}, hint.New(fmt.Sprintf("no release is called %q", name), hintText)
	case match[1] != toolchain.ROCm:
		return in.newCondaRelease(Line(match[1]), match[2]), nil
	}
	fromApt, isNightly := in.newAptRelease(match[2]), toolchain.ParseNightlyDate(match[2]) != ""
	line := Nightly
	var aptErr error
	if !isNightly {
		// Try the release's conventional directory first, because a mirror may have no directory listing.
		if _, aptErr = fromApt.Source.Size(ctx); aptErr == nil {
			return fromApt, nil
		}
		line = ROCm
	}
	releases, listErr := in.ListReleases(ctx, line)
	for _, r := range releases {
		if r.Name == fromApt.Name && (isNightly || r.Source != fromApt.Source) {
			return r, nil
		}
	}
	if aptErr != nil && !errors.Is(aptErr, ErrNotFound) {
		return Release{}, aptErr
	} else if listErr != nil {
		err := fmt.Errorf("there is no release %s in the indexes that could be read: %w", name, listErr)
		return Release{}, hint.WrapError(err, cmp.Or(hint.ExtractFromError(listErr), hintText))
	}
	return Release{}, hint.New(fmt.Sprintf("there is no release %s", name), hintText)
}

// ParseSource parses from, the value of --from. checksum is a tarball's SHA-256, or "".
func (in *Installer) ParseSource(from, checksum string) (Source, error) {
	info, statErr := os.Stat(strings.TrimPrefix(from, "file://"))
	specs, isConda := strings.CutPrefix(from, "conda:")
	repository, isApt := strings.CutPrefix(from, "apt:")
	isDirectory := from == "" || statErr == nil && info.IsDir()
	switch {
	case checksum != "" && (isConda || isApt || isDirectory || sha256Text.FindString(checksum) != checksum):
		return nil, hint.New("--sha256 takes the 64 hexadecimal digits of a tarball's hash",
			"packages are checked against their repository's own hashes")
	case isConda:
		return condaPackages{in, strings.Fields(specs)}, nil
	case isApt:
		return aptRelease{in, strings.TrimSuffix(convertToURL(repository), "/")}, nil
	case from == "":
		return directory(""), nil
	case isDirectory:
		dir, err := filepath.Abs(strings.TrimPrefix(from, "file://"))
		return directory(dir), err
	}
	return tarball{in, convertToURL(from), checksum}, nil
}

// convertToURL converts a path to a file URL, and returns a URL unchanged.
func convertToURL(location string) string {
	if strings.Contains(location, "://") {
		return location
	}
	path, _ := filepath.Abs(location)
	return (&url.URL{Scheme: "file", Path: path}).String()
}
