package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v4"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/strictyaml"
	"github.com/rbisect/rbisect/repro"
)

const configVersion = 1

// configKeys are the per-machine settings. The user's file accepts only these and sourceFlags.
var configKeys = []string{
	"cache-dir", "no-cache", "verify-cache", "max-cache-size", "toolchain-path", "plugin-path",
	"jobs", "timeout", "budget", "quiet", "yes", "compiler-build",
	"cluster", "cluster-token", "cluster-worker-token", "cluster-creds", "cluster-ca", "sandbox", "isolation",
	"max-memory", "max-processes", "max-disk", "max-output", "max-time",
}

// settings resolves keys through viper. Its layers, in order of precedence, are the flags, the RBISECT_* environment
// variables, the repro's rbisect.yaml (viper's config, see applyTo) and the user's file (viper's defaults).
//
// Every value passes through viper as text and is then parsed strictly. viper's own conversions would read the
// release 6.10 as 6.1, and a timeout of 30 as 30 nanoseconds.
type settings struct {
	viper      *viper.Viper
	flags      *pflag.FlagSet
	userValues map[string]userValue
}

// A userValue is a value from the user's settings file, which is at path.
type userValue struct{ text, path string }

func (v userValue) String() string { return v.text }

func loadSettings(flags *pflag.FlagSet) (*settings, error) {
	s, err := newSettings(flags, nil)
	if err != nil {
		return nil, err
	}
	userValues, err := readUserFile(s.getString("config"))
	if err != nil {
		return nil, err
	}
	return newSettings(flags, userValues)
}

func newSettings(flags *pflag.FlagSet, userValues map[string]userValue) (*settings, error) {
	v := viper.New()
	v.SetEnvPrefix("RBISECT")
	v.SetEnvKeyReplacer(strings.NewReplacer("-", "_"))
	v.AutomaticEnv()
	for key, value := range userValues {
		v.SetDefault(key, value)
	}
	return &settings{viper: v, flags: flags, userValues: userValues}, v.BindPFlags(flags)
}

// readUserFile reads the settings file at path. If path is "", it reads the default file, which is optional.
func readUserFile(path string) (map[string]userValue, error) {
	values, isOptional := map[string]userValue{}, path == ""
	if dir, err := os.UserConfigDir(); isOptional && err == nil {
		path = filepath.Join(dir, "rbisect/config.yaml")
	}
	data, err := os.ReadFile(path)
	if isOptional && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return values, nil
	} else if err != nil {
		return nil, hint.WrapError(err, "give --config the path of a YAML settings file")
	}
	keys := slices.Clone(configKeys)
	for _, flag := range sourceFlags {
		keys = append(keys, flag.name)
	}
	decoders := map[string]strictyaml.Decoder{}
	for _, key := range keys {
		decoders[key] = func(node *yaml.Node) error {
			var items []string
			err := strictyaml.NewSequenceDecoder(&items, func(text string) []string { return []string{text} })(node)
			for i, item := range items {
				if relativePath, ok := strings.CutPrefix(item, "~/"); ok {
					items[i] = filepath.Join(os.Getenv("HOME"), relativePath)
				}
			}
			if len(items) > 0 {
				values[key] = userValue{text: strings.Join(items, string(os.PathListSeparator)), path: path}
			}
			return err
		}
	}
	err = strictyaml.DecodeYAML(path, data, strictyaml.NewVersionedDecoder(configVersion, decoders))
	return values, err
}

// applyTo resolves each setting of target, whose non-zero fields are the layer of the repro's rbisect.yaml.
// It does not modify s, so the bot's jobs may call it concurrently.
func (s *settings) applyTo(target *repro.Settings) error {
	layeredSettings, err := newSettings(s.flags, s.userValues)
	if err != nil {
		return err
	}
	fields := target.Fields(repro.GroupSearch, repro.GroupFix)
	reproValues := map[string]any{}
	for _, field := range fields {
		if field.IsSet {
			reproValues[field.Name] = field
		}
	}
	if err := layeredSettings.viper.MergeConfigMap(reproValues); err != nil {
		return err
	}
	for _, field := range fields {
		if _, isFromRepro := layeredSettings.viper.Get(field.Name).(repro.Field); isFromRepro ||
			!layeredSettings.viper.IsSet(field.Name) {
			continue
		}
		if err := field.Set(layeredSettings.getString(field.Name)); err != nil {
			return layeredSettings.annotateError(field.Name, err)
		}
	}
	// -D adds to the repro's options. It bypasses viper, which would split a value at its commas.
	defines, _ := s.flags.GetStringArray("define")
	target.Defines = slices.Concat(target.Defines, defines)
	return nil
}

// annotateError prefixes err with the flag, environment variable or file that supplied the value of key.
func (s *settings) annotateError(key string, err error) error {
	if err == nil {
		return nil
	}
	source := "RBISECT_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
	if value, isFromFile := s.viper.Get(key).(userValue); isFromFile {
		source = value.path + ": " + key
	} else if s.flags.Changed(key) {
		source = "--" + key
	}
	return fmt.Errorf("%s: %w", source, err)
}

func (s *settings) getString(key string) string { return s.viper.GetString(key) }

func (s *settings) getPathList(key string) []string { return filepath.SplitList(s.getString(key)) }

func (s *settings) parseBool(key string) (bool, error) {
	if !s.viper.IsSet(key) {
		return false, nil
	}
	value, err := strictyaml.ParseBool(s.getString(key))
	return value, s.annotateError(key, err)
}

func (s *settings) cacheDir() (string, error) {
	if dir := s.getString("cache-dir"); dir != "" {
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", hint.WrapError(err, "specify a cache directory with --cache-dir")
	}
	return filepath.Join(dir, "rbisect"), nil
}

func (s *settings) buildOptions() (bisect.Options, error) {
	noCache, cacheErr := s.parseBool("no-cache")
	verifyCache, verifyErr := s.parseBool("verify-cache")
	useSandbox, sandboxErr := s.parseBool("sandbox")
	isTrusted, trustErr := s.parseBool("trust")
	limits, limitsErr := s.parseLimits()
	sources, sourcesErr := s.parseInstallConfig()
	options := bisect.Options{
		CacheDir: s.getString("cache-dir"), NoCache: noCache, VerifyCache: verifyCache, OutDir: s.getString("out"),
		ToolchainPath: s.getPathList("toolchain-path"), PluginPath: s.pluginPath(),
		Cluster: bisect.Cluster(s.getClusterAccess()), Sources: bisect.Sources(sources), Trust: isTrusted,
	}
	options.Sandbox, options.Limits = useSandbox, bisect.Limits(limits)
	sizeErr := s.parseSize("max-cache-size", &options.CacheLimit)
	method, isolationErr := s.parseIsolation()
	options.Isolation = string(method)
	return options, errors.Join(isolationErr, cacheErr, verifyErr, sandboxErr, trustErr, limitsErr, sourcesErr, sizeErr)
}

// parseSize, parseCount and parseDuration leave *target unchanged if the value of key is empty.
func (s *settings) parseSize(key string, target *int64) error {
	if text := s.getString(key); text != "" {
		size, err := humanize.ParseBytes(text)
		if err != nil || size > math.MaxInt64/2 {
			return s.annotateError(key, hint.New(fmt.Sprintf("%q is not a size", text), "write it as 500MB or 2GiB"))
		}
		*target = int64(size)
	}
	return nil
}

func (s *settings) parseCount(key string, target *int64) (err error) {
	if text := s.getString(key); text != "" {
		if *target, err = strconv.ParseInt(text, 10, 32); err != nil || *target < 1 {
			return s.annotateError(key, hint.New(fmt.Sprintf("%q is not a count", text), "write a positive integer"))
		}
	}
	return nil
}

func (s *settings) parseDuration(key string, target *time.Duration) (err error) {
	if text := s.getString(key); text != "" {
		*target, err = strictyaml.ParseDuration(text)
	}
	return s.annotateError(key, err)
}

// pluginPath returns the directories to search for plugins. A repro's rbisect.yaml cannot add to them.
func (s *settings) pluginPath() []string {
	path := s.getPathList("plugin-path")
	if dir, err := os.UserConfigDir(); err == nil {
		path = append(path, filepath.Join(dir, "rbisect/plugins"))
	}
	if executable, err := proc.FindExecutable(); err == nil {
		path = append(path, filepath.Dir(executable))
	}
	return path
}

// newConfigureFunc returns a function that applies s to a repro's settings. A non-empty build overrides the repro's
// build command.
func (s *settings) newConfigureFunc(build string) func(*repro.Settings) error {
	return func(target *repro.Settings) error {
		if build != "" {
			if err := target.Set("build", build); err != nil {
				return err
			}
		}
		return s.applyTo(target)
	}
}
