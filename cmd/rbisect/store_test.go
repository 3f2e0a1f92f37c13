package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

// prepareRunArgs returns a command that searches the pass and commit axes. Its cache, which includes the library's
// clone, is in the directory "cache".
func (p project) prepareRunArgs(extraArgs ...string) []string {
	p.writeFile("repro/stage.c", stageSource)
	run := []string{"rbisect", "run", "repro", "--json", "--cache-dir", "cache", "--library", "file://" + p.dir + "/lib"}
	build := []string{"--", "clang-19", "-I../include", "-c", "stage.c"}
	return slices.Concat(run, []string{"--axes", "pass,commit"}, extraArgs, build)
}

// startLocal starts rbisect with no cluster, and with the same HOME each time, since a build can read that variable.
func (p project) startLocal(args ...string) *process {
	return p.startProcess(append([]string{"RBISECT_CLUSTER=", "HOME=" + p.dir + "/home"}, args...)...)
}

// checkFindings waits for a run started with prepareRunArgs, checks its culprit and pass, and returns its build count.
func (p project) checkFindings(run *process) (buildCount int) {
	p.Helper()
	report := run.waitForReport(0)
	axes := report.Failures[0].Axes
	if axes["commit"].FirstBad != p.culprit || axes["pass"].Pass == nil || axes["pass"].Name != stagePass {
		p.Fatalf("unexpected findings: %+v", axes)
	}
	return report.Stats.Builds
}

func (p project) listCacheFiles() (files []string, size int64) {
	_ = filepath.Walk(p.dir+"/cache", func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			files = append(files, path)
			if !strings.Contains(path, "/libraries/") && info.Name() != "last-report.json" {
				size += info.Size()
			}
		}
		return err
	})
	return files, size
}

func TestCacheSurvivesBeingKilled(t *testing.T) {
	p := newProject(t)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 12 {
		run := p.startLocal(p.prepareRunArgs()...)
		time.Sleep(time.Duration(random.IntN(60*(round+1))) * time.Millisecond)
		run.killProcess()
	}
	p.checkFindings(p.startLocal(p.prepareRunArgs()...))
	secondRun := p.startLocal(p.prepareRunArgs()...)
	if buildCount := p.checkFindings(secondRun); buildCount != 0 || strings.Contains(secondRun.readStderr(), "warning") {
		t.Errorf("a repeated run ran %d builds, and printed %s", buildCount, secondRun.readStderr())
	}
}

func TestEightRunsShareACache(t *testing.T) {
	testutil.SkipIfShort(t)
	p := newProject(t)
	var runs []*process
	args := p.prepareRunArgs("--jobs", "1")
	for range 8 {
		runs = append(runs, p.startLocal(args...))
	}
	for _, run := range runs {
		p.checkFindings(run)
		if strings.Contains(run.readStderr(), "warning") {
			t.Error(run.readStderr())
		}
	}
}

func TestCorruptCacheIsQuarantined(t *testing.T) {
	testutil.SkipIfShort(t)
	p := newProject(t)
	p.checkFindings(p.startLocal(p.prepareRunArgs()...))
	truncateToHalf := func(data []byte) []byte { return data[:len(data)/2] }
	for _, step := range []struct {
		files, warning string
		corruptData    func([]byte) []byte
	}{
		{"/blobs/", "cached file .* was damaged", truncateToHalf},
		{"/libraries/.*/objects/", "clone has been changed or damaged", truncateToHalf},
		{"", "cache is damaged.*moved to", func(data []byte) []byte { return slices.Repeat([]byte{0xa5}, len(data)+1) }},
	} {
		files, _ := p.listCacheFiles()
		for _, file := range files {
			if !regexp.MustCompile(step.files).MatchString(file) {
				continue
			}
			data, err := os.ReadFile(file)
			testutil.Must(t, errors.Join(err, os.Chmod(file, 0o600), os.WriteFile(file, step.corruptData(data), 0o600)))
		}
		run := p.startLocal(p.prepareRunArgs()...)
		p.checkFindings(run)
		run.waitForLog("warning: .*" + step.warning)
	}
}

func TestRunSucceedsWithFullOrReadOnlyCache(t *testing.T) {
	testutil.SkipIfShort(t)
	p := newProject(t)
	p.writeFile("cache/.keep", "")
	args := slices.Replace(p.prepareRunArgs(), 7, 8, "lib")
	args[len(args)-3] = "-I../lib/include"
	for _, mount := range []string{"--size 4096 --tmpfs @", "--size 49152 --tmpfs @", "--ro-bind @ @"} {
		bwrapArgs := strings.Fields("bwrap --dev-bind / / " + strings.ReplaceAll(mount, "@", p.dir+"/cache"))
		run := p.startLocal(append(bwrapArgs, args...)...)
		p.checkFindings(run)
		run.waitForLog("warning: results are not being cached: .*(no space left|read-only)")
	}
}

func TestCacheRespectsSizeLimit(t *testing.T) {
	const limit = 100_000
	p := newProject(t)
	p.checkFindings(p.startLocal(p.prepareRunArgs()...))
	_, sizeBefore := p.listCacheFiles()
	p.checkFindings(p.startLocal(p.prepareRunArgs("--max-cache-size", fmt.Sprint(limit))...))
	if _, sizeAfter := p.listCacheFiles(); sizeBefore <= limit || sizeAfter > limit {
		t.Errorf("the cache went from %d bytes to %d", sizeBefore, sizeAfter)
	}
}
