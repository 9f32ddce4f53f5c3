package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/internal/testing/testtools"
)

const wideScreen, phoneScreen = 1280, 375

// browser is a headless Chromium with a profile of its own. Its test fails if a
// page logs an error, as one does that breaks the content security policy.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	errors   []string
	expected []string
}

func chromium(t *testing.T) string {
	t.Helper()
	if path := os.Getenv("TEST_CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testtools.Missing(t, "chromium (a system package; TEST_CHROMIUM can name it)")
	return ""
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium(t)), chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	// The browser lives as long as the context of its first action.
	must(t, chromedp.Do(ctx, chromedp.EmulateViewport(wideScreen, 800)))

	b := &browser{t: t, ctx: ctx}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException {
				b.mu.Lock()
				b.errors = append(b.errors, message.URL+": "+message.Text)
				b.mu.Unlock()
			}
		}
	}()
	t.Cleanup(b.wantNoErrors)
	return b
}

// expectError lets errors with this text pass, such as "status of 404".
func (b *browser) expectError(text string) { b.expected = append(b.expected, text) }

func (b *browser) wantNoErrors() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, logged := range b.errors {
		if !slices.ContainsFunc(b.expected, func(text string) bool { return strings.Contains(logged, text) }) {
			b.t.Errorf("the browser's console has: %s", logged)
		}
	}
}

// ask runs an action that has a result.
func ask[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 90*time.Second)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	must(b.t, err)
	return result
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ask(b, chromedp.Steps(steps...))
}

// load takes steps that lead to a new page, and gives its HTTP status.
func (b *browser) load(steps ...chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 90*time.Second)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, steps...)
	must(b.t, err)
	return int(response.Status)
}

func (b *browser) visit(url string) int {
	b.t.Helper()
	return b.load(chromedp.Navigate(url))
}

// press follows the link, or presses the form's button, that has this text.
func (b *browser) press(label string) int {
	b.t.Helper()
	return b.load(chromedp.Click(fmt.Sprintf(`(//a|//button)[normalize-space()=%q]`, label)))
}

func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(fmt.Sprintf("[name=%q]", name)), text))
}

// signIn uses the admin token. root is the server's public address.
func (b *browser) signIn(root string) {
	b.t.Helper()
	b.visit(root + "/sign-in")
	b.fill("token", apiToken)
	b.press("Sign in")
	b.awaitText("Sign out")
}

// text is what the page shows.
func (b *browser) text() string {
	b.t.Helper()
	return ask(b, chromedp.Evaluate[string]("document.body.innerText"))
}

func (b *browser) awaitText(want ...string) {
	b.t.Helper()
	until(b.t, func() string {
		text := b.text()
		if slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(text, part) }) {
			return fmt.Sprintf("%q in:\n%s", want, text)
		}
		return ""
	})
}

// inspect fails if the page scrolls sideways, on a desk or on a phone. If
// TEST_SCREENSHOTS names a directory, it leaves pictures there.
func (b *browser) inspect(name string) {
	b.t.Helper()
	for _, width := range []int64{phoneScreen, wideScreen} {
		b.do(chromedp.EmulateViewport(width, 800))
		if excess := ask(b, chromedp.Evaluate[int]("document.documentElement.scrollWidth - document.documentElement.clientWidth")); excess > 0 {
			b.t.Errorf("%s is %d pixels too wide for a screen of %d", name, excess, width)
		}
		if dir := os.Getenv("TEST_SCREENSHOTS"); dir != "" {
			for _, scheme := range []string{"dark", "light"} {
				_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
					Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
				})
				file := filepath.Join(dir, fmt.Sprintf("%s-%d-%s.png", name, width, scheme))
				must(b.t, cmp.Or(err, os.WriteFile(file, ask(b, chromedp.FullScreenshot(100)), 0o600)))
			}
		}
	}
}
