package trial

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestPrefetcherCancelsOnlyTheOtherTasks(t *testing.T) {
	for _, test := range []struct{ keptKeys, expectedRunning string }{{"", ""}, {"b", "b"}, {"a c unknown", "a c"}} {
		synctest.Test(t, func(t *testing.T) {
			var prefetcher Prefetcher
			var runningKeys sync.Map
			for _, key := range []string{"a", "b", "c"} {
				run := func(ctx context.Context) {
					runningKeys.Store(key, true)
					<-ctx.Done()
					runningKeys.Delete(key)
				}
				testutil.CheckEqual(t, prefetcher.Start(t.Context(), key, run), true)
				testutil.CheckEqual(t, prefetcher.Start(t.Context(), key, run), false)
			}
			time.Sleep(time.Second)
			prefetcher.CancelExcept(strings.Fields(test.keptKeys)...)
			synctest.Wait()
			var actual []string
			for _, key := range []string{"a", "b", "c"} {
				_, isRunning := runningKeys.Load(key)
				age, exists := prefetcher.Age(key)
				testutil.CheckEqual(t, exists && age == time.Second, isRunning)
				if isRunning {
					actual = append(actual, key)
				}
			}
			testutil.CheckEqual(t, strings.Join(actual, " "), test.expectedRunning)
			prefetcher.Close() // synctest fails if a task is still blocked
		})
	}
}

func TestPrefetcherWaitsForATask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var prefetcher Prefetcher
		startTime := time.Now()
		prefetcher.Start(t.Context(), "a", func(context.Context) { time.Sleep(time.Minute) })
		prefetcher.Wait("unknown")
		testutil.CheckEqual(t, time.Since(startTime), 0)
		prefetcher.Wait("a")
		testutil.CheckEqual(t, time.Since(startTime), time.Minute)
	})
}
