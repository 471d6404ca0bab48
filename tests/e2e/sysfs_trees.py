"""Writes /sys as the CoreSight drivers of several kernels show it, for machines that the board cannot model."""
import struct
import zlib

ETM_V4_2 = {'trcidr/trcidr0': 0x28000ea1, 'trcidr/trcidr1': 0x4100f421, 'trcidr/trcidr2': 0x20001088,
            'trcidr/trcidr4': 0x11170004, 'trcidr/trcidr8': 0, 'mgmt/trcauthstatus': 0xcc,
            'mgmt/trcdevarch': 0x47724a13}
ETE = {**ETM_V4_2, 'trcidr/trcidr1': 0x4100fff0, 'mgmt/trcdevarch': 0x47705a13}

FORMAT_4_18 = {'cycacc': 'config:12', 'timestamp': 'config:28', 'retstack': 'config:29'}
FORMAT_6_1 = {**FORMAT_4_18, 'contextid': 'config:14', 'contextid1': 'config:14', 'contextid2': 'config:15',
              'sinkid': 'config2:0-31'}
FORMAT_6_12 = {**FORMAT_6_1, 'cc_threshold': 'config3:0-11'}
AT_EL2 = {'contextid': 'config:15'}


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(value if isinstance(value, bytes) else f'{value}\n'.encode())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


class Sysfs:
    def __init__(self, root, online, terms=FORMAT_6_12, links='connections'):
        """`links` is where the graph shows: 'connections', 'device-tree', or None as with ACPI on an old kernel."""
        self.root, self.links, self.names_sinks = root, links, 'sinkid' in terms
        self.pmu = root / 'bus/event_source/devices/cs_etm'
        self.devices, self.unsafe, self.ports = {}, [], 0
        write(root / 'devices/system/cpu/online', online)
        write(self.pmu / 'type', 9)
        for term, bits in terms.items():
            write(self.pmu / 'format' / term, bits)
        (root / 'bus/coresight/devices').mkdir(parents=True)

    def device(self, name, role, *outputs, parent=None, driver=None, unsafe=()):
        folder = self.devices[name] = self.root / 'devices/platform' / (parent or f'{name}.parent') / name
        write(folder / 'uevent', f'DEVTYPE={role}')
        link(self.root / 'bus/coresight/devices' / name, folder)
        if driver:
            link(folder.parent / 'driver', f'/sys/bus/amba/drivers/{driver}')
        for file in unsafe:
            write(folder / file, '0x0')
            self.unsafe.append(folder / file)
        for port, peer in enumerate(outputs):
            self.connect(folder, port, self.devices[peer])
        return folder

    def connect(self, source, port, target):
        self.ports += 1
        if self.links == 'connections':
            link(source / f'connections/out:{port}', target)
            link(target / f'connections/in:{self.ports}', source)
        elif self.links == 'device-tree':
            ends = [source.parent / f'of_node/ports/port@{port}/endpoint',
                    target.parent / f'of_node/ports/port@{100 + self.ports}/endpoint']
            for side, end in enumerate(ends):
                write(end / 'phandle', struct.pack('>I', 2 * self.ports + side))
                write(end / 'remote-endpoint', struct.pack('>I', 2 * self.ports + 1 - side))
            write(ends[1] / 'slave-mode', b'')

    def sink(self, name, *outputs, size=None, role='sink', listed=True, **options):
        folder = self.device(name, role, *outputs, unsafe=['mgmt/rsz', 'mgmt/sts'], **options)
        write(folder / 'enable_sink', 0)
        if size:
            write(folder / 'buffer_size', hex(size))
        if listed and self.names_sinks:
            write(self.pmu / 'sinks' / name, hex(sink_id(name)))

    def funnel(self, name, *outputs, **options):
        self.device(name, 'link', *outputs, unsafe=['funnel_ctrl'], **options)

    def unit(self, name, cpu, *outputs, registers=ETM_V4_2, **options):
        folder = self.device(name, 'source', *outputs, unsafe=['mgmt/trctraceid', 'mgmt/trcconfig'], **options)
        for file, value in {'enable_source': 0, 'cpu': cpu, **{k: hex(v) for k, v in registers.items()}}.items():
            write(folder / file, value)
        link(self.pmu / f'cpu{cpu}', folder)

    def loaded(self, module):
        write(self.root / 'module' / module.replace('-', '_') / 'refcnt', 0)

    def without_driver(self, name, compatible):
        write(self.root / 'bus/amba/devices' / name / 'of_node/compatible', compatible.encode() + b'\0')


def sink_id(name):
    return zlib.crc32(name.encode())


def thunderx2(root, terms=FORMAT_6_12):
    """Two sockets: 128 ETMs into a vendor's aggregator, then a funnel, then that socket's own ETF."""
    tree = Sysfs(root, '0-255', {**terms, **AT_EL2})
    for socket in range(2):
        tree.sink(f'tmc_etf{socket}', size=32 << 10, role='linksink')
        tree.funnel(f'funnel{socket}', f'tmc_etf{socket}')
        tree.device(f'vendor_agg{socket}', 'link', f'funnel{socket}', parent=f'CAV901A:0{socket}')
    for cpu in range(256):
        tree.unit(f'etm{cpu}', cpu, f'vendor_agg{cpu // 128}')
    return tree


def with_trbe(root, buffers=range(8), cpus=8, terms=FORMAT_6_12):
    tree = Sysfs(root, f'0-{cpus - 1}', {**terms, **AT_EL2})
    for cpu in range(cpus):
        tree.unit(f'ete{cpu}', cpu, registers=ETE)
    for cpu in buffers:
        tree.sink(f'trbe{cpu}')
    return tree


MODERN_NAMES = {'etr': 'tmc_etr0', 'etf': 'tmc_etf0', 'tpiu': 'tpiu0', 'replicator': 'replicator0',
                'funnel': 'funnel{}', 'etm': 'etm{}'}
ADDRESS_NAMES = {'etr': '20070000.etr', 'etf': '20010000.etb', 'tpiu': '20030000.tpiu',
                 'replicator': '20120000.replicator', 'funnel': '2{}0c0000.funnel', 'etm': '2{}040000.ptm'}
ANDROID_NAMES = {'etr': 'coresight-tmc-etr', 'etf': 'coresight-tmc-etf', 'tpiu': 'coresight-tpiu',
                 'replicator': 'coresight-replicator', 'funnel': 'coresight-funnel-apss{}', 'etm': 'coresight-etm{}'}


def two_clusters(root, names=MODERN_NAMES, online='0-3', missing_funnel=None, **options):
    """Two CPUs to a funnel, then an ETF, and a replicator to a TPIU and an ETR."""
    tree = Sysfs(root, online, **options)
    tree.sink(names['etr'], size=1 << 20, driver='coresight-tmc')
    tree.sink(names['tpiu'], driver='coresight-tpiu')
    tree.device(names['replicator'], 'link', names['tpiu'], names['etr'], unsafe=['mgmt/idfilter0'])
    tree.sink(names['etf'], names['replicator'], size=64 << 10, role='linksink', driver='coresight-tmc')
    for cluster in range(2):
        outputs = [] if cluster == missing_funnel else [names['funnel'].format(cluster)]
        if outputs:
            tree.funnel(outputs[0], names['etf'])
        else:
            tree.without_driver('230c0000.funnel', 'arm,coresight-dynamic-funnel')
        for cpu in (2 * cluster, 2 * cluster + 1):
            tree.unit(names['etm'].format(cpu), cpu, *outputs, driver='coresight-etm4x')
    return tree
