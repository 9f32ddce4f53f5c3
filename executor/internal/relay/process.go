package relay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	supervised "github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/sandbox"
)

// These are go-plugin's, as the engines use it.
const (
	startTimeout = time.Minute
	exitTimeout  = 2 * time.Second
	magicCookie  = "TF_PLUGIN_MAGIC_COOKIE=d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"
)

// process is one running provider.
type process struct {
	name string
	cmd  *exec.Cmd
	// ready is closed once conn and protocol are set, or err is.
	ready    chan struct{}
	conn     *grpc.ClientConn
	protocol int
	err      error
	// exited is closed once the process is gone and its crash is reported.
	exited chan struct{}
	ending atomic.Bool
}

// start does not wait. A provider that has to be primed gets its schema call
// before any other, as it would from the engine.
func (r *Relay) start(name, binary string, prime bool, tuning ...string) *process {
	p := &process{name: name, ready: make(chan struct{}), exited: make(chan struct{})}
	p.cmd = exec.CommandContext(context.Background(), binary)
	p.cmd.Dir = r.host.Dir
	// The engine would throw these logs away, and they cost more than the calls.
	quiet := []string{"TF_LOG_SDK=off", "TF_LOG_SDK_PROTO=off", "TF_LOG_SDK_FRAMEWORK=off", "TF_LOG_SDK_HELPER_SCHEMA=off", "TF_LOG_SDK_MUX=off"}
	p.cmd.Env = slices.Concat(quiet, collectorTuning(binary), tuning, r.host.Environ, []string{magicCookie, "PLUGIN_PROTOCOL_VERSIONS=6,5", "PLUGIN_UNIX_SOCKET_DIR=" + r.dir})
	printed := &crashLog{}
	p.cmd.Stderr, p.cmd.WaitDelay = printed, time.Second

	var exit <-chan error
	stdout, writer, err := os.Pipe()
	if err == nil {
		p.cmd.Stdout = writer
		exit, err = supervised.StartCompanion(p.cmd)
		err = errors.Join(err, writer.Close())
	}
	if err != nil {
		p.err = errors.Join(fmt.Errorf("starting %s: %w", name, err), stdout.Close())
		close(p.ready)
		close(p.exited)
		return p
	}
	go func() {
		defer close(p.exited)
		if err := <-exit; !p.ending.Load() {
			r.host.Report(strings.TrimSpace(fmt.Sprintf("the provider %s crashed (%v)\n%s", name, err, printed)))
		}
	}()
	go func() {
		defer stdout.Close()
		if p.err = p.connect(stdout, prime); p.err != nil {
			p.err = fmt.Errorf("starting %s: %w", name, p.err)
		}
		close(p.ready)
		_ = stdout.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, stdout)
	}()
	return p
}

// collectorTuning is for the giants, which build some 100 MB of tables as they
// start and spend a third of that start collecting garbage. GOGC in the run's
// environment wins.
func collectorTuning(binary string) []string {
	const giant = 300 << 20
	if info, err := os.Stat(binary); err == nil && info.Size() > giant {
		return []string{"GOGC=300"}
	}
	return nil
}

// connect reads go-plugin's handshake, as in "1|5|unix|/tmp/plugin123|grpc|".
func (p *process) connect(stdout *os.File, prime bool) error {
	if err := stdout.SetReadDeadline(time.Now().Add(startTimeout)); err != nil {
		return err
	}
	line, err := bufio.NewReader(io.LimitReader(stdout, 64<<10)).ReadString('\n')
	if err != nil {
		return fmt.Errorf("it gave no handshake: %w", err)
	}
	fields := strings.Split(strings.TrimSpace(line), "|")
	if len(fields) < 5 || fields[0] != "1" || fields[2] != "unix" || fields[4] != "grpc" || fields[1] != "5" && fields[1] != "6" {
		return errors.New("its handshake is not one of protocol 5 or 6")
	}
	p.protocol, _ = strconv.Atoi(fields[1])
	p.conn, err = grpc.NewClient("unix://"+fields[3],
		grpc.WithContextDialer(func(ctx context.Context, _ string) (conn net.Conn, err error) {
			// The provider names the socket, so it must be one that the provider may reach.
			err = sandbox.Child(func() (err error) {
				conn, err = new(net.Dialer).DialContext(ctx, "unix", fields[3])
				return err
			})
			return conn, err
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(maxMessage), grpc.MaxCallSendMsgSize(maxMessage)))
	if err != nil {
		return err
	}
	go p.drainStdio()
	if prime {
		_, err = p.call(context.Background(), schemaCall(p.protocol))
	}
	return err
}

// drainStdio takes what go-plugin has redirected, or a provider that prints would block.
func (p *process) drainStdio() {
	stream, err := p.conn.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true}, "/plugin.GRPCStdio/StreamStdio")
	if err == nil {
		err = errors.Join(stream.SendMsg(new(frame)), stream.CloseSend())
	}
	for err == nil {
		err = stream.RecvMsg(new(frame))
	}
}

// call makes one of the calls that take no arguments.
func (p *process) call(ctx context.Context, name string) (frame, error) {
	var reply frame
	err := p.conn.Invoke(ctx, fmt.Sprintf("/tfplugin%d.Provider/%s", p.protocol, name), new(frame), &reply)
	return reply, err
}

func (p *process) awaitReady(ctx context.Context) error {
	select {
	case <-p.ready:
		return p.explain(p.err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// explain lets a crash be reported before the engine hears of it and ends.
func (p *process) explain(err error) error {
	if code := status.Code(err); code == codes.Unavailable || code == codes.Unknown {
		select {
		case <-p.exited:
		case <-time.After(exitTimeout):
		}
	}
	return err
}

// end asks the provider to exit, as the engine would, and then kills it.
func (p *process) end() {
	p.ending.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	select {
	case <-p.ready:
		if p.err == nil {
			// It stops its server before it can answer.
			_ = p.conn.Invoke(ctx, "/plugin.GRPCController/Shutdown", new(frame), new(frame))
			select {
			case <-p.exited:
			case <-ctx.Done():
			}
		}
	default:
	}
	if p.cmd.Process != nil {
		_ = p.cmd.Process.Signal(syscall.SIGKILL) // It has most likely exited.
	}
	<-p.exited
	if <-p.ready; p.conn != nil {
		_ = p.conn.Close()
	}
}

// crashLog keeps of a provider's standard error what would explain a crash. Its
// own log lines, which are JSON and can hold secrets, are left out.
type crashLog struct {
	mu   sync.Mutex
	text []byte
	// midLine is set within a line, and skipping within one that is left out.
	midLine, skipping bool
	// panicked is set from the start of a Go traceback, whose top is what counts.
	panicked bool
}

const maxCrashLog = 16 << 10

func (c *crashLog) Write(chunk []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for piece := range bytes.Lines(chunk) {
		if !c.midLine {
			c.skipping = piece[0] == '{'
			if !c.panicked && (bytes.HasPrefix(piece, []byte("panic: ")) || bytes.HasPrefix(piece, []byte("fatal error: "))) {
				c.text, c.panicked = nil, true
			}
		}
		c.midLine = !bytes.HasSuffix(piece, []byte("\n"))
		switch {
		case c.skipping:
		case c.panicked:
			c.text = append(c.text, piece[:min(len(piece), maxCrashLog-len(c.text))]...)
		default:
			c.text = append(c.text, piece...)
			c.text = c.text[max(0, len(c.text)-maxCrashLog):]
		}
	}
	return len(chunk), nil
}

func (c *crashLog) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.text)
}
