package axle

import (
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"

	"github.com/axle/axle/internal/device"
)

// Option configures Open.
type Option func(*config)

type config struct{ device.Config }

// WithMemoryLimit caps the bytes that tensors and work in progress may take. Zero is the device's own limit.
func WithMemoryLimit(bytes int64) Option { return func(c *config) { c.MemoryLimit = bytes } }

// WithCacheDir sets the folder for compiled code and tuning results; "" keeps nothing on disk.
// The default is $AXLE_CACHE ("off" for none), or else axle in os.UserCacheDir.
func WithCacheDir(dir string) Option { return func(c *config) { c.CacheDir = dir } }

// WithThreads sets the threads of a CPU device. Zero follows GOMAXPROCS.
func WithThreads(n int) Option { return func(c *config) { c.Threads = n } }

// WithLogger receives the device's diagnostics, which are otherwise dropped.
func WithLogger(l *slog.Logger) Option { return func(c *config) { c.Logger = l } }

// WithPlugin gives the path of the PJRT plugin for an XLA device.
func WithPlugin(path string) Option { return func(c *config) { c.PluginPath = path } }

// WithPluginOptions passes client options to the PJRT plugin of an XLA device.
func WithPluginOptions(options map[string]any) Option {
	return func(c *config) { c.PluginOptions = maps.Clone(options) }
}

func configure(opts []Option) (device.Config, error) {
	c := config{device.Config{CacheDir: defaultCacheDir(), Guard: os.Getenv("AXLE_GUARD") == "1"}}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.MemoryLimit < 0 || c.Threads < 0 {
		return c.Config, errors.New("the memory limit and the number of threads may not be negative")
	}
	return c.Config, nil
}

func defaultCacheDir() string {
	switch dir := os.Getenv("AXLE_CACHE"); dir {
	case "off":
		return ""
	case "":
		if base, err := os.UserCacheDir(); err == nil {
			return filepath.Join(base, "axle")
		}
		return ""
	default:
		return dir
	}
}
