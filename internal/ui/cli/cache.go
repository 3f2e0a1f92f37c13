package cli

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/rbisect/rbisect/internal/experiment/saved"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/toolchain/built"
	"github.com/rbisect/rbisect/store"
)

// A cacheHandler implements the subcommands of rbisect cache.
type cacheHandler struct{ *app }

func newCacheCommand(h cacheHandler) *cobra.Command {
	statsCommand := &cobra.Command{
		Use: "stats", Short: "Show the cache's size", Example: "  rbisect cache stats", Args: requireNoArgs,
		RunE: func(*cobra.Command, []string) error {
			return h.modifyStore(func(*store.Store, string) error { return nil })
		},
	}
	pruneCommand := &cobra.Command{
		Use: "prune", Short: "Remove the least recently used results", Args: requireNoArgs,
		Example: "  rbisect cache prune --older-than 168h --max-size 500MB",
		RunE:    func(*cobra.Command, []string) error { return h.modifyStore(h.pruneStore) },
	}
	pruneCommand.Flags().String("older-than", "720h", "remove results that have not been used for this `time`")
	pruneCommand.Flags().String("max-size", "", "also prune the cache to this `size`")
	clearCommand := &cobra.Command{
		Use: "clear", Short: "Remove all results, the clones of libraries and the built compilers",
		Example: "  rbisect cache clear", Args: requireNoArgs,
		RunE: func(*cobra.Command, []string) error {
			return h.modifyStore(func(s *store.Store, dir string) error {
				cutoff := time.Now().Add(time.Hour)
				built.EvictEntries(built.StoreDir(dir), cutoff, 0)
				return errors.Join(s.Clear(), git.ClearClones(git.CloneCacheDir(dir)),
					saved.RemoveBefore(saved.DefaultDir(dir), cutoff))
			})
		},
	}
	cmd := newCommandGroup("cache", "Inspect, prune or clear the cache of build results", statsCommand, pruneCommand,
		clearCommand)
	addCacheFlag(cmd.PersistentFlags())
	return cmd
}

func (h cacheHandler) pruneStore(s *store.Store, dir string) error {
	maxAge, maxBytes := time.Duration(0), int64(math.MaxInt64)
	err := errors.Join(h.settings.parseDuration("older-than", &maxAge), h.settings.parseSize("max-size", &maxBytes))
	if err != nil {
		return err
	}
	err = saved.RemoveBefore(saved.DefaultDir(dir), time.Now().Add(-maxAge))
	maxBytes -= min(maxBytes/2, git.EvictClones(git.CloneCacheDir(dir), time.Now().Add(-maxAge), maxBytes/2))
	maxBytes -= min(maxBytes/2, built.EvictEntries(built.StoreDir(dir), time.Now().Add(-maxAge), maxBytes/2))
	return errors.Join(err, s.Prune(time.Now().Add(-maxAge), maxBytes))
}

// modifyStore opens the cache, calls applyChange, and prints the cache's statistics.
func (h cacheHandler) modifyStore(applyChange func(s *store.Store, dir string) error) error {
	dir, dirErr := h.settings.cacheDir()
	asJSON, jsonErr := h.settings.parseBool("json")
	if err := errors.Join(dirErr, jsonErr); err != nil {
		return err
	}
	s, err := store.Open(dir, h.printWarning)
	if err != nil {
		return err
	}
	if err := applyChange(s, dir); err != nil {
		return err
	}
	statsCommand, err := s.Stats()
	if err := errors.Join(err, s.Close()); err != nil {
		return err
	}
	statsCommand.Bytes += built.EvictEntries(built.StoreDir(dir), time.Time{}, math.MaxInt64) +
		git.EvictClones(git.CloneCacheDir(dir), time.Time{}, math.MaxInt64)
	if asJSON {
		return printJSON(h.stdout, statsCommand, true)
	}
	return h.printTable([][]string{
		{"directory", statsCommand.Dir}, {"format", fmt.Sprint(statsCommand.Format)}, {
			"records", fmt.Sprint(statsCommand.Records),
		},
		{"files", fmt.Sprint(statsCommand.Blobs)}, {"size", humanize.Bytes(uint64(max(0, statsCommand.Bytes)))},
	})
}
