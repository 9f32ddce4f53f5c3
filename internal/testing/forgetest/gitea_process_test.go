package forgetest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/testtools"
)

func TestGiteaDiesWithItsParent(t *testing.T) {
	const dirVariable = "FORGETEST_PARENT_DIR"
	binary := testtools.Program(t, "gitea")
	if dir := os.Getenv(dirVariable); dir != "" {
		process, err := startGitea(t.Context(), dir, binary)
		must(t, err)
		defer process.stop()
		fmt.Println(process.host)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	// Not t.TempDir: Gitea may still be writing there as it shuts down.
	dir, err := os.MkdirTemp("", "gitea")
	must(t, err)
	defer os.RemoveAll(dir)
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), dirVariable+"="+dir)
	_, err = parent.StdinPipe()
	must(t, err)
	output, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	host, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	gone := func() (bool, error) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimSpace(host))
		if err == nil {
			return false, conn.Close()
		}
		return true, nil
	}
	if early, _ := gone(); early {
		t.Fatalf("no Gitea at %s", host)
	}
	must(t, parent.Process.Kill())
	_ = parent.Wait()
	must(t, await(t.Context(), gone))
}
