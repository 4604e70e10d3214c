package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
	"github.com/verbena-rdma/verbena/internal/app/doctor/probe"
	"github.com/verbena-rdma/verbena/internal/app/doctor/snapshot"
	"github.com/verbena-rdma/verbena/internal/host"
)

const (
	manifestName  = "verbena.json"
	archiveFormat = 1
	// patience is far above any sound reading. Some files are commands to a card's
	// firmware, and block for minutes if that has crashed.
	patience = 20 * time.Second
)

// A manifest is the part of an archive that was in no file.
type manifest struct {
	Format      int              `json:"format"`
	Version     string           `json:"version"`          // of the program
	System      string           `json:"system,omitempty"` // as runtime.GOOS, unless it is Linux
	LibraryPath []string         `json:"library_path,omitempty"`
	Environment ncclenv.Settings `json:"environment,omitempty"`
	Probes      probe.Results    `json:"probes"`
}

// A Diagnosis is the findings on one machine, root causes first, and what they rest on.
type Diagnosis struct {
	Findings []finding.Finding
	exam     *exam
	tree     *snapshot.Tree
	manifest manifest
}

// Live examines the machine that this process runs on.
func Live(ctx context.Context) (*Diagnosis, error) {
	if runtime.GOOS != "linux" {
		d := &Diagnosis{tree: snapshot.New(nil), manifest: manifest{System: runtime.GOOS}}
		d.conclude(d.survey())
		return d, nil
	}
	d := &Diagnosis{tree: snapshot.New(os.DirFS("/"))}
	d.manifest.Environment = withConfFiles(ownEnvironment())
	for _, dir := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		if path.IsAbs(dir) {
			d.manifest.LibraryPath = append(d.manifest.LibraryPath, dir)
		}
	}
	return d.within(ctx, func() error {
		e := d.survey()
		d.manifest.Probes = probe.Ask(ctx, e.questions())
		d.conclude(e)
		return nil
	})
}

// Saved examines a folder that holds a machine's files, or an archive from
// [Diagnosis.Save]. It reads no other file.
func Saved(ctx context.Context, name string) (*Diagnosis, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		root, err := os.OpenRoot(name)
		if err != nil {
			return nil, err
		}
		defer root.Close()
		return replay(ctx, snapshot.New(root.FS()))
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is neither a folder nor an archive", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tree, err := snapshot.Read(file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; it should be a .tar.gz from 'verbena doctor --save'", name, err)
	}
	return replay(ctx, tree)
}

func replay(ctx context.Context, tree *snapshot.Tree) (*Diagnosis, error) {
	d := &Diagnosis{tree: tree}
	return d.within(ctx, func() error {
		if err := d.readManifest(); err != nil {
			return fmt.Errorf("read %s: %w", manifestName, err)
		}
		if _, err := fs.Stat(tree, "sys"); errors.Is(err, fs.ErrNotExist) && d.manifest.Format == 0 {
			return fmt.Errorf("found neither sys nor %s at the top, so these are not a machine's files; "+
				"if they are in a folder below, name that one, unpacked", manifestName)
		}
		d.conclude(d.survey())
		return nil
	})
}

func (d *Diagnosis) readManifest() error {
	const maxLibraryPath = 256
	data, err := fs.ReadFile(d.tree, manifestName)
	if errors.Is(err, fs.ErrNotExist) {
		// A plain copy of a machine's files has no environment, so this one is tried on it.
		d.manifest.Environment, d.manifest.Probes.Interfaces = ownEnvironment(), d.listInterfaces()
		return nil
	} else if err != nil {
		return err
	}
	// The format is known even if a field has changed its type.
	err = json.Unmarshal(data, &d.manifest)
	switch format := d.manifest.Format; {
	case format > archiveFormat:
		return fmt.Errorf("it has format %d, and this version of Verbena reads %d; use a newer one", format, archiveFormat)
	case err == nil && format != archiveFormat:
		return errors.New("it has no format, so it is not from 'verbena doctor --save'")
	}
	d.manifest.LibraryPath = d.manifest.LibraryPath[:min(len(d.manifest.LibraryPath), maxLibraryPath)]
	return err
}

func (d *Diagnosis) survey() *exam {
	m := host.Machine{Files: d.tree, Excerpted: d.tree.Replace, LibraryPath: d.manifest.LibraryPath}
	return newExam(m.Survey(), d.manifest.Environment)
}

// listInterfaces has only names, as no file says which have an address.
func (d *Diagnosis) listInterfaces() (interfaces []probe.Interface) {
	entries, _ := fs.ReadDir(d.tree, "sys/class/net")
	for _, entry := range entries {
		interfaces = append(interfaces, probe.Interface{Name: entry.Name()})
	}
	return interfaces
}

func (d *Diagnosis) conclude(e *exam) {
	d.exam, e.probes = e, d.manifest.Probes
	if d.manifest.System != "" {
		d.Findings = describeOtherSystem(d.manifest.System)
	} else {
		d.Findings = e.diagnose()
	}
}

// within gives up on work that does not end, as a read cannot be cancelled.
func (d *Diagnosis) within(ctx context.Context, work func() error) (*Diagnosis, error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return d, err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(patience):
		return nil, fmt.Errorf("gave up after %v, at %s; if that belongs to a card, its firmware may have crashed: see sudo dmesg",
			patience, d.tree.Reading())
	}
}

// Save writes all that was read, as an archive for [Saved].
func (d *Diagnosis) Save(w io.Writer, version string) error {
	m := d.manifest
	m.Format, m.Version = archiveFormat, version
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return d.tree.Write(w, manifestName, append(data, '\n'))
}
