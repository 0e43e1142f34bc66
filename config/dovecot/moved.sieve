# Moving mail into Junk teaches spam, and moving it out teaches ham. A folder is known by its
# special use, or else by its name; the names are those of mailboxes/folder_names.toml.
require ["copy", "environment", "imapsieve", "special-use", "variables", "vnd.dovecot.imapsieve",
  "vnd.dovecot.pipe"];

set "to" "";
set "from" "";
if environment :matches "imap.mailbox" "*" { set "to" "${1}"; }
if environment :is "imap.cause" "COPY" {
  if environment :matches "vnd.dovecot.mailbox-from" "*" { set "from" "${1}"; }
}

# For names, the top folder counts, without the prefix of a namespace.
set "to_name" "${to}";
set "from_name" "${from}";
if string :matches "${to_name}" ["INBOX.*", "INBOX/*"] { set "to_name" "${1}"; }
if string :matches "${to_name}" ["*/*", "*.*"] { set "to_name" "${1}"; }
if string :matches "${from_name}" ["INBOX.*", "INBOX/*"] { set "from_name" "${1}"; }
if string :matches "${from_name}" ["*/*", "*.*"] { set "from_name" "${1}"; }

if string :is "${to_name}" [ # names: junk
    "Junk", "Spam", "Spams", "Junk Mail", "Junk Mails", "Junk E-mail", "Junk Email", "Junkmail",
    "Bulk", "Bulk Mail", "Spambox", "Spam Mail", "Spam Folder", "Junk Folder", "Caught Spam",
    "Confirmed Spam", "Learn as Spam", "Spamverdacht", "Spamordner", "Junk-E-Mail", "Unerwünscht",
    "Unerwünschte E-Mail", "Unerwünschte Werbung", "Indésirables", "Indésirable",
    "Courrier indésirable", "Courriers indésirables", "Éléments indésirables", "Pourriel",
    "Pourriels", "Correo no deseado", "No deseado", "No deseados",
    "Correo electrónico no deseado", "Correo basura", "Basura", "Lixo Eletrônico",
    "Lixo Eletrónico", "Lixo Electrónico", "E-mail de Lixo", "Correio Eletrónico Não Solicitado",
    "Correio não solicitado", "Indesejadas", "Indesejados", "Posta indesiderata", "Indesiderata",
    "Indesiderati", "Ongewenste e-mail", "Ongewenst", "Ongewenste post", "Ongewenste berichten",
    "Ongewenste reclame", "Correu brossa", "Brossa", "Correu no desitjat", "Correo lixo",
    "Correo non desexado", "Zabor-posta", "Zaborra", "Nahi ez den posta", "Skräppost", "Skräp",
    "Uønsket mail", "Uønsket post", "Uønsket e-mail", "Uønsket", "Søppelpost", "Nettsøppel",
    "Uønsket e-post", "Useriøs e-post", "Roskaposti", "Roskapostit", "Ruslpóstur", "Rämpspost",
    "Rämps", "Mēstules", "Nevēlamais e-pasts", "Surogātpasts", "Šlamštas", "Brukalas",
    "Nepageidaujamas el. paštas", "Wiadomości-śmieci", "Niechciane", "Śmieci",
    "Niechciana poczta", "Nevyžádaná pošta", "Nevyžádaná", "Nevyžádané", "Nevyžiadaná pošta",
    "Nevyžiadaná", "Neželena pošta", "Neželena e-pošta", "Neželeno", "Vsiljena pošta",
    "Neželjena pošta", "Neželjena e-pošta", "Neželjeno", "Bezvrijedna e-pošta", "Непожељне",
    "Непожељна пошта", "Нежељена пошта", "Nepoželjna pošta", "Levélszemét", "Kéretlen",
    "Kéretlen levelek", "E-mail nedorit", "Mesaje nedorite", "Nesolicitate",
    "Corespondență nedorită", "Ανεπιθύμητα", "Ανεπιθύμητη αλληλογραφία",
    "Ανεπιθύμητο ταχυδρομείο", "Önemsiz", "Önemsiz E-posta", "Gereksiz", "Gereksiz E-posta",
    "İstenmeyen", "İstenmeyen E-posta", "Спам", "Нежелательная почта", "Нежелательная",
    "Нежелательные", "Небажана пошта", "Небажане", "Небажані", "Нежелана поща", "Нежелани",
    "Нежелана имейл поща", "ספאם", "דואר זבל", "זבל", "الرسائل غير المرغوب فيها",
    "البريد غير الهام", "بريد إلكتروني غير هام", "غير هام", "البريد العشوائي", "البريد المزعج",
    "هرزنامه", "स्पैम", "जंक", "जंक ईमेल", "จดหมายขยะ", "อีเมลขยะ", "สแปม", "เมลขยะ", "Thư rác",
    "Email rác", "Email Sampah", "E-mel Sarap", "Mel Remeh", "迷惑メール", "迷惑メールフォルダ", "迷惑", "スパム",
    "ジャンク", "스팸", "스팸함", "스팸 메일", "스팸메일함", "스팸편지함", "정크", "정크 메일", "垃圾邮件", "垃圾邮件箱", "垃圾郵件", "垃圾箱",
    "垃圾信件", "垃圾電郵", "垃圾信匣", "垃圾"
] { set "to_junk" "yes"; }
if string :is "${from_name}" [ # names: junk
    "Junk", "Spam", "Spams", "Junk Mail", "Junk Mails", "Junk E-mail", "Junk Email", "Junkmail",
    "Bulk", "Bulk Mail", "Spambox", "Spam Mail", "Spam Folder", "Junk Folder", "Caught Spam",
    "Confirmed Spam", "Learn as Spam", "Spamverdacht", "Spamordner", "Junk-E-Mail", "Unerwünscht",
    "Unerwünschte E-Mail", "Unerwünschte Werbung", "Indésirables", "Indésirable",
    "Courrier indésirable", "Courriers indésirables", "Éléments indésirables", "Pourriel",
    "Pourriels", "Correo no deseado", "No deseado", "No deseados",
    "Correo electrónico no deseado", "Correo basura", "Basura", "Lixo Eletrônico",
    "Lixo Eletrónico", "Lixo Electrónico", "E-mail de Lixo", "Correio Eletrónico Não Solicitado",
    "Correio não solicitado", "Indesejadas", "Indesejados", "Posta indesiderata", "Indesiderata",
    "Indesiderati", "Ongewenste e-mail", "Ongewenst", "Ongewenste post", "Ongewenste berichten",
    "Ongewenste reclame", "Correu brossa", "Brossa", "Correu no desitjat", "Correo lixo",
    "Correo non desexado", "Zabor-posta", "Zaborra", "Nahi ez den posta", "Skräppost", "Skräp",
    "Uønsket mail", "Uønsket post", "Uønsket e-mail", "Uønsket", "Søppelpost", "Nettsøppel",
    "Uønsket e-post", "Useriøs e-post", "Roskaposti", "Roskapostit", "Ruslpóstur", "Rämpspost",
    "Rämps", "Mēstules", "Nevēlamais e-pasts", "Surogātpasts", "Šlamštas", "Brukalas",
    "Nepageidaujamas el. paštas", "Wiadomości-śmieci", "Niechciane", "Śmieci",
    "Niechciana poczta", "Nevyžádaná pošta", "Nevyžádaná", "Nevyžádané", "Nevyžiadaná pošta",
    "Nevyžiadaná", "Neželena pošta", "Neželena e-pošta", "Neželeno", "Vsiljena pošta",
    "Neželjena pošta", "Neželjena e-pošta", "Neželjeno", "Bezvrijedna e-pošta", "Непожељне",
    "Непожељна пошта", "Нежељена пошта", "Nepoželjna pošta", "Levélszemét", "Kéretlen",
    "Kéretlen levelek", "E-mail nedorit", "Mesaje nedorite", "Nesolicitate",
    "Corespondență nedorită", "Ανεπιθύμητα", "Ανεπιθύμητη αλληλογραφία",
    "Ανεπιθύμητο ταχυδρομείο", "Önemsiz", "Önemsiz E-posta", "Gereksiz", "Gereksiz E-posta",
    "İstenmeyen", "İstenmeyen E-posta", "Спам", "Нежелательная почта", "Нежелательная",
    "Нежелательные", "Небажана пошта", "Небажане", "Небажані", "Нежелана поща", "Нежелани",
    "Нежелана имейл поща", "ספאם", "דואר זבל", "זבל", "الرسائل غير المرغوب فيها",
    "البريد غير الهام", "بريد إلكتروني غير هام", "غير هام", "البريد العشوائي", "البريد المزعج",
    "هرزنامه", "स्पैम", "जंक", "जंक ईमेल", "จดหมายขยะ", "อีเมลขยะ", "สแปม", "เมลขยะ", "Thư rác",
    "Email rác", "Email Sampah", "E-mel Sarap", "Mel Remeh", "迷惑メール", "迷惑メールフォルダ", "迷惑", "スパム",
    "ジャンク", "스팸", "스팸함", "스팸 메일", "스팸메일함", "스팸편지함", "정크", "정크 메일", "垃圾邮件", "垃圾邮件箱", "垃圾郵件", "垃圾箱",
    "垃圾信件", "垃圾電郵", "垃圾信匣", "垃圾"
] { set "from_junk" "yes"; }
if specialuse_exists "${to}" "\\Junk" { set "to_junk" "yes"; }
if not string :is "${from}" "" {
  if specialuse_exists "${from}" "\\Junk" { set "from_junk" "yes"; }
}

if string :is "${to_junk}" "${from_junk}" { stop; }
if string :is "${to_junk}" "yes" {
  # A subfolder such as "Junk/Not spam" may mean the opposite.
  if not string :matches "${to}" ["*not*", "*false*", "*ham*"] { pipe :copy "teach" ["spam"]; }
  stop;
}

# Deleting spam does not make it ham, and neither does sorting it.
if anyof (
  specialuse_exists "${to}" "\\Trash",
  specialuse_exists "${to}" "\\Drafts",
  string :matches "${to}" ["*Trash*", "*Deleted*", "*Junk*", "*Spam*"],
  string :is "${to_name}" [ # names: trash drafts quarantine
    "Trash", "Bin", "Deleted", "Deleted Items", "Deleted Messages", "Deleted Mail", "Recycle Bin",
    "Wastebasket", "Recoverable Items", "Expunged", "Papierkorb", "Gelöscht",
    "Gelöschte Elemente", "Gelöschte Objekte", "Gelöschte Nachrichten", "Mülleimer", "Corbeille",
    "Éléments supprimés", "Messages supprimés", "Papelera", "Elementos eliminados", "Eliminados",
    "Mensajes eliminados", "Lixeira", "Lixo", "Itens Excluídos", "Itens Eliminados", "Reciclagem",
    "Caixote do lixo", "Apagadas", "Mensagens Apagadas", "Cestino", "Posta eliminata",
    "Elementi eliminati", "Prullenbak", "Prullenmand", "Verwijderde items",
    "Verwijderde berichten", "Paperera", "Elements suprimits", "Papeleira", "Zakarrontzia",
    "Ezabatutako elementuak", "Papperskorg", "Papperskorgen", "Borttaget", "Borttagna objekt",
    "Borttagna meddelanden", "Papirkurv", "Slettet post", "Søppel", "Slettede elementer",
    "Slettet", "Papirkorg", "Roskakori", "Poistetut", "Rusl", "Ruslafata", "Eydd atriði",
    "Prügikast", "Kustutatud", "Miskaste", "Atkritne", "Izdzēstie vienumi", "Šiukšliadėžė",
    "Šiukšlinė", "Pašalinti elementai", "Kosz", "Elementy usunięte", "Usunięte", "Koš",
    "Odstraněná pošta", "Odstraněné položky", "Kôš", "Odstránené položky", "Smeti", "Smetnjak",
    "Izbrisano", "Smeće", "Otpad", "Izbrisane stavke", "Отпад", "Смеће", "Избрисане ставке",
    "Kuka", "Törölt elemek", "Lomtár", "Coș de gunoi", "Gunoi", "Elemente șterse",
    "Κάδος απορριμμάτων", "Κάδος", "Απορρίμματα", "Διαγραμμένα", "Çöp", "Çöp Kutusu",
    "Silinmiş Öğeler", "Silinenler", "Корзина", "Удалённые", "Удаленные", "Удаленные элементы",
    "Кошик", "Видалені", "Смітник", "Кошче", "Изтрити", "אשפה", "פריטים שנמחקו", "المهملات",
    "سلة المهملات", "العناصر المحذوفة", "سطل زباله", "حذف‌شده‌ها", "ट्रैश", "हटाए गए आइटम",
    "ถังขยะ", "รายการที่ถูกลบ", "Thùng rác", "Các mục đã xóa", "Mục đã xóa", "Sampah",
    "Tong Sampah", "Item Terhapus", "Item Dihapus", "ゴミ箱", "ごみ箱", "削除済みアイテム", "削除済み", "휴지통",
    "지운 편지함", "삭제된 항목", "已删除邮件", "已删除的邮件", "已删除", "已删除项目", "废纸篓", "废件箱", "回收站", "垃圾桶", "刪除的郵件",
    "已刪除郵件", "已刪除的郵件", "已刪除的項目", "Drafts", "Draft", "Templates", "Entwürfe", "Entwurf",
    "Brouillons", "Brouillon", "Borradores", "Borrador", "Rascunhos", "Rascunho", "Bozze",
    "Bozza", "Concepten", "Concept", "Esborranys", "Zirriborroak", "Utkast", "Kladder", "Udkast",
    "Luonnokset", "Drög", "Mustandid", "Melnraksti", "Juodraščiai", "Wersje robocze",
    "Kopie robocze", "Robocze", "Szkice", "Koncepty", "Rozepsané", "Osnutki", "Skice", "Nacrti",
    "Недовршене", "Нацрти", "Piszkozatok", "Ciorne", "Schițe", "Mesaje nefinalizate", "Πρόχειρα",
    "Προσχέδια", "Taslaklar", "Черновики", "Чернетки", "Чернови", "טיוטות", "المسودات", "مسودات",
    "ड्राफ़्ट", "ร่างจดหมาย", "แบบร่าง", "ฉบับร่าง", "Thư nháp", "Bản thảo", "Bản nháp", "Draf",
    "下書き", "임시보관함", "草稿", "草稿箱", "草稿匣", "Quarantine", "Quarantined", "Virus", "Infected",
    "Infected Items", "Phishing", "Suspicious", "Quarantäne", "Werbung", "Quarantaine",
    "Cuarentena", "Quarentena", "Quarantena", "Reclame", "Karantän", "Karantæne", "Karantene",
    "Karanteeni", "Kwarantanna", "Karanténa", "Reklama", "Karantén", "Carantină", "Καραντίνα",
    "Karantina", "Карантин", "隔離", "検疫", "격리", "隔离区", "病毒邮件"
  ]
) { stop; }
pipe :copy "teach" ["ham"];
