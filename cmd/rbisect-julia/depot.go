package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var releaseEnvironment = regexp.MustCompile(`^v(\d+\.\d+)$`)

// listSettingsFiles lists the files outside a repro that determine which packages and startup code the release at root
// loads.
func listSettingsFiles(root, version string) []string {
	files := globDirectory(root, "etc/julia/startup.jl")
	for _, depot := range listDepots() {
		files = append(files, globDirectory(depot, "config/startup.jl")...)
		// The pattern matches projects, manifests and preferences. A named environment applies to every release.
		for _, file := range globDirectory(depot, "environments/*/*.toml") {
			release := releaseEnvironment.FindStringSubmatch(filepath.Base(filepath.Dir(file)))
			if release == nil || strings.HasPrefix(version, release[1]+".") {
				files = append(files, file)
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// listDepots parses JULIA_DEPOT_PATH, in which an empty entry means the default depot.
func listDepots() []string {
	depots := strings.Split(os.Getenv("JULIA_DEPOT_PATH"), string(filepath.ListSeparator))
	for i, depot := range depots {
		if depot == "" {
			depots[i] = defaultDepot()
		} else if relativePath, ok := strings.CutPrefix(depot, "~/"); ok {
			depots[i] = joinHome(relativePath)
		}
	}
	return depots
}

func defaultDepot() string { return joinHome(".julia") }

func joinHome(path string) string { return filepath.Join(os.Getenv("HOME"), path) }

// globDirectory matches patterns relative to directory, which must be absolute and is not itself treated as a pattern.
func globDirectory(directory string, patterns ...string) []string {
	if !filepath.IsAbs(directory) {
		return nil
	}
	var paths []string
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(directory), pattern)
		for _, match := range matches {
			paths = append(paths, filepath.Join(directory, match))
		}
	}
	return paths
}
