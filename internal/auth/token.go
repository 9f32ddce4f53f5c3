package auth

import (
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"
)

const (
	freeGuesses   = 20
	guessInterval = time.Second
	maxGuessers   = 10_000
)

// guesses counts wrong tokens by address, so that one client's mistakes keep
// no other out.
type guesses struct {
	addressOf echo.IPExtractor
	mu        sync.Mutex
	left      *simplelru.LRU[string, *rate.Limiter]
}

func newGuesses() *guesses {
	left, _ := simplelru.NewLRU[string, *rate.Limiter](maxGuessers, nil) // Fails only for a size below one.
	return &guesses{addressOf: echo.ExtractIPFromXFFHeader(), left: left}
}

// checkToken does not look at the token of a client that is out of guesses:
// to let the right one in would tell it that the others were wrong.
func (g *Gate) checkToken(c echo.Context, token string) *echo.HTTPError {
	address := g.guesses.addressOf(c.Request())
	g.guesses.mu.Lock()
	defer g.guesses.mu.Unlock()
	left, known := g.guesses.left.Get(address)
	if known && left.Tokens() < 1 {
		c.Response().Header().Set(echo.HeaderRetryAfter, "1")
		return echo.NewHTTPError(http.StatusTooManyRequests, "Too many wrong tokens came from your address. Wait a moment, then try again.")
	}
	if same(token, g.token.Reveal()) {
		return nil
	}
	if !known {
		left = rate.NewLimiter(rate.Every(guessInterval), freeGuesses)
		g.guesses.left.Add(address, left)
	}
	left.Allow()
	return echo.NewHTTPError(http.StatusUnauthorized, "That is not the API token. Use the server's --api-token or, if it has none, the file admin-token in its data directory.")
}
